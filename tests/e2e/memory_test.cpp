#include <fmt/format.h>

#include <csignal>
#include <nlohmann/json.hpp>

#include "tests/e2e/sweeps.h"

namespace hfta::e2e {
namespace {

constexpr int64_t kMib = 1 << 20;

// Eight trials with 4 MiB of weights each, and so 16 MiB in a checkpoint, which has its best weights too.
const std::string kLarge = R"(
data: {path: classes.csv}
metric: {name: val_loss, goal: minimize, summary: best}
method: random
run_cap: 8
steps_per_epoch: 1
parameters: {width: 1024, dropout: 0.25, lr: {min: 0.0001, max: 0.001}, seed: {min: 0, max: 1000}, batch_size: 8, epochs: 3})";

// What the program asks for at the least. It depends on the build of LibTorch.
int64_t least_memory() {
  static const int64_t bytes = [] {
    const Folder folder;
    folder.write("sweep.yaml", kLarge);
    const std::string error = folder.run({"run", "sweep.yaml", "--memory", "1MiB"}).err;
    const std::string words = "Give at least ";
    return std::stoll(error.substr(error.find(words) + words.size())) * kMib;
  }();
  return bytes;
}

Arguments with_memory(Arguments arguments, int64_t bytes) {
  arguments.insert(arguments.end(), {"--memory", fmt::format("{}B", bytes)});
  return arguments;
}

int times_out_of_memory(const Folder& folder) {
  return std::stoi(cell(folder, "SELECT count(*) FROM arrays WHERE failure = 'out of memory'"));
}

TEST(Memory, ACapThatIsTooSmallOrHasNoUnitIsRefusedAndTheLeastOneWorks) {
  const Folder folder;
  folder.write("sweep.yaml", kLarge);
  const std::vector<std::string> before = folder.files();
  for (const auto& [size, cause] : {std::pair("20MiB", "Give at least"), {"4096", "such as 4GiB"}}) {
    const Outcome outcome = folder.run({"run", "sweep.yaml", "--memory", size});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
  }
  EXPECT_EQ(folder.files(), before);
  const Outcome outcome = folder.succeed(with_memory({"run", "sweep.yaml", "--set", "width=16"}, least_memory()));
  EXPECT_THAT(column(folder.leaderboard(), "state"), Each("COMPLETE"));
  EXPECT_LE(outcome.peak_bytes, least_memory());
}

TEST(Memory, LanesSplitAndGoOnFromTheirCheckpointsToTheSameBitsWithinTheCap) {
  const Folder roomy;
  roomy.sweep(kLarge, {"--kernels", "lanes"});
  if (cell(roomy, "SELECT count(*) FROM arrays") != "1") GTEST_SKIP() << "a pack has fewer than eight lanes here";
  const int64_t pack = std::stoll(cell(roomy, "SELECT max(planned_bytes - width * 12 * 1024 * 1024) FROM arrays"));

  const Folder folder;
  folder.write("sweep.yaml", kLarge);
  Process process(folder.path(), {"run", "sweep.yaml", "--kernels", "lanes", "--set", "checkpoints.interval=0"});
  ASSERT_TRUE(process.run_until([&] { return is_under_way(folder); }));
  process.signal(SIGKILL);
  process.wait();
  const int epochs_left = 24 - std::stoi(cell(folder, "SELECT sum(epochs) FROM trials"));

  const Folder copy;
  using enum std::filesystem::copy_options;
  std::filesystem::copy(folder.path(), copy.path(), recursive | skip_existing);
  const Outcome refused = copy.run(with_memory({"resume"}, least_memory()));
  EXPECT_EQ(refused.status, 1);
  EXPECT_THAT(refused.err, HasSubstr("has trained before")) << "a cap that is too small must cost no trial its work";
  EXPECT_EQ(cell(copy, "SELECT count(*) FROM trials WHERE state = 'RUNNING'"), "8");
  EXPECT_EQ(checkpoint_files(copy), stored_checkpoints(folder));

  // There is room for a pack, but not for its trials' checkpoints beside it.
  const int64_t cap = least_memory() + pack + 60 * kMib;
  const Outcome outcome = folder.succeed(with_memory({"resume", "--set", "checkpoints.interval=30"}, cap));
  EXPECT_GT(times_out_of_memory(folder), 0) << outcome.err;
  EXPECT_THAT(outcome.err, AllOf(HasSubstr(fmt::format("Trained {} epochs", epochs_left)), Not(HasSubstr("warning"))));
  EXPECT_TRUE(same_rows(stored_results(folder), stored_results(roomy)));
  EXPECT_LE(outcome.peak_bytes, cap * 1.15);
}

TEST(Memory, OnlyTheTrialThatCannotFitAloneFailsAndMoreMemoryRecoversIt) {
  const Folder folder;
  const int64_t cap = least_memory() + 35 * kMib;
  const Outcome outcome = folder.sweep(kClasses + R"(
method: grid
steps_per_epoch: 1
parameters: {width: [640, 2200], lr: {min: 0.0001, max: 0.0012, step: 0.0001, when: {width: 640}}, epochs: 2})",
                                       with_memory({"--kernels", "rows", "--width", "12", "--threads", "4"}, cap));
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM trials WHERE state = 'COMPLETE'"), "12");
  EXPECT_THAT(column(folder.query("SELECT failure FROM runs WHERE state = 'FAIL'"), "failure"),
              ElementsAre(AllOf(HasSubstr("out of memory"), HasSubstr("--memory"))));
  EXPECT_EQ(cell(folder, "SELECT group_concat(DISTINCT backend) FROM arrays WHERE failure IS NULL"), "rows");
  EXPECT_EQ(cell(folder, "SELECT width FROM arrays WHERE failure IS NOT NULL ORDER BY width DESC"), "12");
  EXPECT_LE(outcome.peak_bytes, cap * 1.15);

  folder.succeed({"resume", "--retry-failed"});
  EXPECT_THAT(column(folder.leaderboard(), "state"), Each("COMPLETE"));
}

TEST(Memory, AutomaticWidthsFitTheCapWhateverTheThreads) {
  const Folder folder;
  const int64_t cap = least_memory() + 150 * kMib;
  const Outcome one = folder.sweep(kLarge, with_memory({"--kernels", "rows", "--threads", "1"}, cap));
  const Outcome many =
      folder.sweep(kLarge, with_memory({"--kernels", "rows", "--threads", "8", "--set", "name=many"}, cap));
  EXPECT_EQ(times_out_of_memory(folder), 0);
  EXPECT_EQ(cell(folder, "SELECT max(width) < 8 FROM arrays"), "1");
  EXPECT_EQ(cell(folder, "SELECT min(peak_bytes <= planned_bytes AND 2 * peak_bytes > planned_bytes) FROM arrays"),
            "1");
  EXPECT_TRUE(same_rows(stored_results(folder, 2), stored_results(folder, 1)));
  EXPECT_LE(std::max(one.peak_bytes, many.peak_bytes), cap * 1.15);
}

TEST(Arrays, EachOnesWidthThroughputMemoryAndUtilisationAreShown) {
  const Folder folder;
  const Outcome outcome = folder.sweep(kLarge, {"--set", "width=8", "--set", "steps_per_epoch=1000", "--width", "3"});
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("Arrays reached width 3"), HasSubstr("trial-steps/s")));
  const nlohmann::json arrays = nlohmann::json::parse(folder.succeed({"arrays", "--json"}).out);
  ASSERT_EQ(arrays.size(), 3);
  EXPECT_EQ(arrays[2]["trials"], nlohmann::json::parse("[6, 7]"));
  const double seconds = std::stod(cell(folder, "SELECT seconds FROM sweeps"));
  for (const nlohmann::json& array : arrays) {
    EXPECT_EQ(array["state"], "done");
    EXPECT_GT(array["throughput"], array["width"].get<int>() * 2998 / seconds) << "its steps lie within the sweep";
    EXPECT_GT(array["peak_bytes"], array["width"].get<int>() * 139 * 16) << "139 weights, in four planes";
    EXPECT_TRUE(array["utilisation"] > 0 && array["utilisation"] <= 1);
  }
  EXPECT_THAT(folder.succeed({"arrays"}).out, AllOf(HasSubstr("peak MiB"), HasSubstr("lanes"), HasSubstr("done")));
}

}  // namespace
}  // namespace hfta::e2e
