#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/tuner/coordinate/crashing_executor.h"
#include "tests/tuner/train/small_sweep.h"
#include "tuner/coordinate/coordinator.h"

namespace hfta::tuner {
namespace {

storage::Results results_with_deaths(const std::function<bool(const Job&)>& kills, size_t arrays) {
  SmallSweep small("run_cap: 8");
  Ledger ledger(small.database, small.writer, 1);
  const TrainingStats stats = small.train(ledger, CrashingExecutor(small.problem, kills));
  EXPECT_EQ(stats.ending, Ending::kFinished);
  EXPECT_EQ(small.database.arrays(small.writer.sweep_id()).size(), arrays);
  return ledger.results();
}

TEST(Crash, OneIsForgivenAndATrialThatAlwaysKillsItsWorkerAloneFails) {
  std::set<int64_t> tried;
  const storage::Results once = results_with_deaths([&](const Job& job) { return tried.insert(job.array).second; }, 2);
  const auto has_trial_5 = [](const Job& job) {
    return std::ranges::any_of(job.slots, [](const JobSlot& slot) { return slot.member.trial == 5; });
  };
  const storage::Results always = results_with_deaths(has_trial_5, 2 + 2 + 2);

  EXPECT_EQ(always.trials[5].state, search::State::kFail);
  EXPECT_EQ(always.runs[5][0].failure, "it died");
  for (size_t number = 0; number < 8; ++number) {
    EXPECT_EQ(once.trials.at(number).state, search::State::kComplete);
    EXPECT_EQ(always.runs[number][0].curves == once.runs[number][0].curves, number != 5) << number;
  }
}

}  // namespace
}  // namespace hfta::tuner
