// Kills real sweeps at random moments. HFTA_KILLS is the number of kills for each sweep, and HFTA_KILL_SEED picks them.
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <random>

#include "tests/e2e/sweeps.h"

namespace hfta::e2e {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

struct Case {
  std::string name;
  std::string yaml;
  Arguments flags;
  bool has_partial_arrays = false;
};

// Every trial has its own seed and settings, some diverge, and several checkpoints fall in each array's life.
const std::string kCommon = R"(
checkpoints: {interval: 0.003}
parameters:
  width: 8
  dropout: [0, 0.25]
  optimizer: [sgd, adam]
  lr: [0.003, 0.03, 1e30]
)";
const std::string kDrawn = kCommon + "  seed: {min: 0, max: 1000}\n  schedule: cosine\n";

const std::vector<Case> kCases = {
    {"grid", kClasses + "method: grid\nsteps_per_epoch: 100" + kCommon + "  epochs: [3, 4]", {"--width", "5"}},
    {"random_with_early_terminate", kClasses + "method: random\nrun_cap: 40\nround_size: 20\nsteps_per_epoch: 50\n" +
                                        "early_terminate: {type: hyperband, min_iter: 1, eta: 2}" + kDrawn +
                                        "  epochs: 6"},
    {"bayes_with_folds_and_patience",
     "data: {path: classes.csv, folds: 2, test: 0.1}\nmetric: {name: val_loss, goal: minimize, summary: best}\n"
     "method: bayes\nrun_cap: 24\nround_size: 6\npatience: 2\nsteps_per_epoch: 20" +
         kDrawn + "  epochs: 6"},
    {"hyperband_with_repeats",
     "data: {path: amounts.csv, test: 0.1}\nmetric: {name: val_rmse, goal: minimize, summary: best}\n"
     "method: hyperband\nhyperband: {max_epochs: 9}\nrepeats: 2\nsteps_per_epoch: 50" +
         kDrawn},
    // Here a trial's rounding depends on its array, so this passes only if resume forms the same arrays.
    {"hyperband_on_aten",
     kClasses + "method: hyperband\nhyperband: {max_epochs: 9}\nsteps_per_epoch: 15" + kDrawn,
     {"--kernels", "aten", "--width", "4"}},
    {"hyperband_of_many_shapes",
     kClasses +
         "method: hyperband\nhyperband: {max_epochs: 9}\nsteps_per_epoch: 40\nparameters:\n  width: {min: 3, max: 70}\n"
         "  depth: [1, 2, 3]\n  batch_size: [3, 8, 21]\n  activation: [gelu, tanh]\n  dropout: 0.2\n  lr: 0.003\n"},
    // Promotion gives each rung's array other graphs.
    {"hyperband_in_partial_arrays",
     kClasses + "method: hyperband\nhyperband: {max_epochs: 9}\nsteps_per_epoch: 15" + kDrawn +
         "  activation: [relu, tanh]\n  depth: [1, 2]\n",
     {"--kernels", "rows"},
     true},
};

int from_environment(const char* name, int otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::stoi(text);
}

class KilledRun : public testing::TestWithParam<Case> {};

TEST_P(KilledRun, EndsAsAnUnbrokenRunBitForBit) {
  Arguments run = {"run", "sweep.yaml"};
  run.insert(run.end(), GetParam().flags.begin(), GetParam().flags.end());
  const Folder unbroken;
  unbroken.sweep(GetParam().yaml, GetParam().flags);
  const std::string leaderboard = unbroken.succeed({"leaderboard", "--csv", "-"}).out;
  const double seconds = std::stod(cell(unbroken, "SELECT seconds FROM sweeps"));

  const std::string partial =
      "SELECT 1 FROM members JOIN params USING (sweep, trial) WHERE name = 'activation' "
      "GROUP BY array HAVING count(DISTINCT value) > 1";
  ASSERT_EQ(!unbroken.query(partial).empty(), GetParam().has_partial_arrays);

  std::mt19937 generator(from_environment("HFTA_KILL_SEED", 1) + GetParam().name.size());
  for (int kills = from_environment("HFTA_KILLS", 3); kills > 0;) {
    const Folder folder;
    folder.write("sweep.yaml", GetParam().yaml);
    for (bool finished = false; !finished;) {
      const bool is_stored = cell(folder, "SELECT count(*) FROM sweeps") == "1";
      // A finished sweep is left to exit: that can take longer than any wait below, so killing it might never end.
      const bool may_kill = kills > 0 && cell(folder, "SELECT finished FROM sweeps") != "1";
      Process process(folder.path(), is_stored && generator() % 2 == 0 ? Arguments{"resume"} : run);
      // Loading LibTorch takes longer than these sweeps, so the clock starts at the first message.
      if (may_kill && process.run_until([&] { return !process.err_so_far().empty(); })) {
        const auto moment = Clock::now() + Seconds(std::uniform_real_distribution(0.0, seconds / 2)(generator));
        if (process.run_until([&] { return Clock::now() >= moment; })) process.signal(SIGKILL);
      }
      const Outcome outcome = process.wait();
      ASSERT_THAT(outcome.status, testing::AnyOf(0, 128 + SIGKILL)) << outcome.err;
      ASSERT_THAT(outcome.err, Not(HasSubstr("warning"))) << "no checkpoint may be lost";
      finished = outcome.status == 0;
      if (!finished && cell(folder, "SELECT finished FROM sweeps") != "1") --kills;
    }
    ASSERT_TRUE(same_rows(stored_results(folder), stored_results(unbroken)));
    ASSERT_TRUE(same_rows(folder.query("SELECT * FROM members"), unbroken.query("SELECT * FROM members")));
    ASSERT_EQ(folder.succeed({"leaderboard", "--csv", "-"}).out, leaderboard);
    ASSERT_EQ(checkpoint_files(folder), checkpoint_files(unbroken));
    for (const std::string& name : checkpoint_files(folder)) {
      ASSERT_TRUE(folder.read(checkpoint_path(folder, name)) == unbroken.read(checkpoint_path(unbroken, name))) << name;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Methods, KilledRun, testing::ValuesIn(kCases),
                         [](const testing::TestParamInfo<Case>& info) { return info.param.name; });

}  // namespace
}  // namespace hfta::e2e
