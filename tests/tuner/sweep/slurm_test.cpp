#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/tuner/sweep/reading.h"
#include "tuner/sweep/changes.h"

namespace hfta::tuner {
namespace {

std::string with_slurm(const std::string& keys) { return with_data("lr: 0.1", "slurm: {" + keys + "}"); }

TEST(SlurmSection, IsStoredAsItWasReadAndMayChange) {
  const Sweep sweep =
      parse(with_slurm("partition: 'a,b', account: 007, qos: low, constraint: 'a&b', gpus: 'a100:2', "
                       "cpus: 6, memory: 1.5GB, time: 1h30m, max_jobs: 9, poll: 2m"));
  const SlurmSettings want{.names = {{"partition", "a,b"}, {"account", "007"}, {"qos", "low"}, {"constraint", "a&b"}},
                           .gpus = 2,
                           .gpu_type = "a100",
                           .cpus = 6,
                           .memory = int64_t{1430} << 20,
                           .minutes = 90,
                           .max_jobs = 9,
                           .poll = 120};
  EXPECT_TRUE(sweep.slurm == want);
  EXPECT_TRUE(sweep_from_json(to_json(sweep), "x.db").slurm == want);

  const Changes changes = compare(sweep, parse(with_data("lr: 0.1", "hang_timeout: 1h")));
  EXPECT_EQ(changes.fields.size(), 11);
  EXPECT_FALSE(changes.has(Change::Kind::kConflict) || changes.has(Change::Kind::kExtension));
}

TEST(SlurmSection, TakesSlurmsOwnSpellingsWhereTheyMeanOneThing) {
  EXPECT_EQ(parse(with_slurm("time: '4:00:00'")).slurm.minutes, 240);
  EXPECT_EQ(parse(with_slurm("time: '2-01:08:01'")).slurm.minutes, 2 * 1440 + 69);
  EXPECT_EQ(parse(with_slurm("memory: 16G")).slurm.memory, int64_t{16} << 30);
  EXPECT_EQ(parse(with_slurm("gpus: 'gpu:2'")).slurm.gpus_text(), "2");
  EXPECT_EQ(parse(with_slurm("gpus: 'gpu:v100:2'")).slurm.gpus_text(), "v100:2");
  for (const char* keys :
       {"time: 60", "time: '4:00'", "time: '1-12'", "time: 30s", "time: '1:2:3:4'", "memory: 16000", "gpus: a100",
        "gpus: -1", "max_jobs: 0", "poll: 0", "partition: [a, b]", R"(partition: "a\n#SBATCH --wrap=x")", "mem: 4G"}) {
    EXPECT_THAT(refusal(with_slurm(keys)), testing::ContainsRegex("^s.yaml:[0-9]+: .*slurm")) << keys;
  }
}

}  // namespace
}  // namespace hfta::tuner
