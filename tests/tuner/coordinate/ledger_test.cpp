#include "tuner/coordinate/ledger.h"

#include <ATen/ops/ones.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "tests/tuner/train/small_sweep.h"
#include "tuner/coordinate/coordinator.h"
#include "tuner/coordinate/pending_files.h"
#include "tuner/train/thread_pool.h"

namespace hfta::tuner {
namespace {

namespace fs = std::filesystem;
using search::State;
using testing::ElementsAre;
using testing::HasSubstr;

RunUpdate update_of(const storage::Member& member, State state, const std::vector<double>& losses) {
  RunUpdate update{.member = member,
                   .run = {.state = state, .curves = {{"val_loss", losses}}, .steps = std::ssize(losses)}};
  if (state != State::kDiverged)
    update.snapshot = {.weights = {{"w", at::ones({2})}}, .training = {{"m", at::ones({2})}}};
  return update;
}

std::set<std::string> files_in(const fs::path& folder) {
  std::set<std::string> names;
  for (const fs::path& path : fs::directory_iterator(folder)) names.insert(path.filename());
  names.erase("lock");
  return names;
}

TEST(Ledger, ATrialEndsOnlyWhenAllItsRunsHaveReported) {
  SmallSweep small("repeats: 2");
  Ledger ledger(small.database, small.writer, 1);
  ledger.add({.number = 0, .max_epochs = 9});
  ledger.update(update_of({0, 0, 3}, State::kDiverged, {std::nan("")}));
  ledger.update(update_of({0, 1, 3}, State::kRunning, {3, 2}));
  EXPECT_TRUE(ledger.commit(0, false).ended.empty());
  EXPECT_THAT(files_in(ledger.folder()), ElementsAre("trial0-run1-step2.safetensors"));
  ledger.update(update_of({0, 1, 3}, State::kRunning, {3, 2, 1}));
  EXPECT_THAT(ledger.commit(0, false).ended, ElementsAre(0));
  EXPECT_EQ(small.database.results(1).trials[0].state, State::kDiverged);
  EXPECT_TRUE(files_in(ledger.folder()).empty());
}

TEST(Ledger, EpochsThatAreTrainedAgainReplaceTheStoredOnes) {
  SmallSweep small;
  Ledger ledger(small.database, small.writer, 1);
  ledger.add({.number = 0, .max_epochs = 9});
  ledger.update(update_of({0, 0, 9}, State::kRunning, {5, 4, 3}));
  ledger.commit(0, false);
  ledger.update(update_of({0, 0, 9}, State::kComplete, {5, 7}));
  ledger.commit(0, false);
  EXPECT_THAT(small.database.results(1).runs[0][0].curves.at("val_loss"), ElementsAre(5, 7));
  EXPECT_TRUE(read_snapshot(ledger.folder() / "trial0-run0-step2.safetensors").training.empty());
}

TEST(Ledger, TheFilesOfACommitThatFailedGoAndThoseOfAnotherDatabaseStay) {
  SmallSweep small;
  const fs::path folder = Ledger(small.database, small.writer, 1).folder();
  std::ofstream(folder / "trial0-run0-step1.safetensors") << "another's";
  {
    Ledger ledger(small.database, small.writer, 1);
    ledger.add({.number = 0, .max_epochs = 9});
    ledger.update(update_of({0, 0, 9}, State::kRunning, {5}));
    small.writer.transaction([&] { small.writer.add_trial({.number = 0}); });  // So the ledger's transaction fails.
    EXPECT_THROW(ledger.commit(1, false), storage::Error);
    EXPECT_TRUE(fs::exists(folder / "trial0-run0-step1-2.safetensors"));
  }
  (void)Ledger(small.database, small.writer, 1);
  EXPECT_THAT(files_in(folder), ElementsAre("trial0-run0-step1.safetensors"));

  note_pending_files(folder, 7, 8, {"trial0-run0-step1.safetensors"});  // By a newer copy, which was killed.
  (void)Ledger(small.database, small.writer, 1);
  EXPECT_EQ(fs::file_size(folder / "trial0-run0-step1.safetensors"), 9);
}

// A ledger that is dropped without a commit stands for a killed process.
RC_GTEST_PROP(Ledger, TheFilesAreThoseOfLiveTrialsAndOfTheBestFewWhateverHappens, ()) {
  const auto below = [](int64_t end) { return *rc::gen::resize(100, rc::gen::inRange<int64_t>(0, end)); };
  SmallSweep small;
  const int64_t keep = below(4) == 0 ? std::numeric_limits<int64_t>::max() : below(3);
  for (int64_t lives = 1 + below(2); lives > 0; --lives) {
    Ledger ledger(small.database, small.writer, keep);
    const storage::Results& results = ledger.results();
    for (int64_t steps = below(40); steps > 0; --steps) {
      const int64_t number = below(std::ssize(results.trials) + 1);
      if (number == std::ssize(results.trials)) ledger.add({.number = number, .max_epochs = 99});
      const storage::Run& run = results.runs[number][0];
      const int64_t action = below(6);
      if (results.trials[number].state == State::kFail) {
        ledger.commit(0, false);
        ledger.reset(number);
      } else if (action == 0 && results.trials[number].state == State::kRunning) {
        ledger.prune(number);
      } else if (search::is_live(results.trials[number].state)) {
        std::vector<double> losses = run.epochs() == 0 ? std::vector<double>() : run.curves.at("val_loss");
        losses.push_back(below(3));
        const State state = std::array{State::kRunning,  State::kRunning,  State::kRunning,
                                       State::kComplete, State::kDiverged, State::kFail}[action];
        ledger.update(update_of({number, 0, 99}, state, losses));
      }
      if (below(8) == 0) ledger.commit(0, false);
    }
  }

  const storage::Results stored = small.database.results(1);
  std::set<std::string> needed;
  for (int64_t place = 0; const size_t number : search::rank(stored.trials, search::Goal::kMinimize)) {
    const State state = stored.trials[number].state;
    const bool is_kept = (state == State::kComplete || state == State::kPruned) && place++ < keep;
    const std::string& name = stored.runs[number][0].checkpoint;
    RC_ASSERT(name.empty() != (is_kept || state == State::kRunning));
    if (!name.empty()) needed.insert(name);
  }
  RC_ASSERT(files_in(small.database.checkpoint_folder(stored.sweep)) == needed);
}

TEST(Coordinator, AnArrayThatThrowsIsSplitUntilTheTrialAtFaultIsAlone) {
  const auto train_with_width = [](int64_t width) {
    SmallSweep small("run_cap: 4");
    Ledger ledger(small.database, small.writer, 1);
    std::vector<storage::Member> members;
    for (int64_t number = 0; number < 4; ++number) {  // Every machine has four lanes.
      const search::Params params = {
          {"width", number == 3 ? width : 6}, {"lr", 0.01 * (number + 1)}, {"seed", number}, {"epochs", int64_t{4}}};
      ledger.add({.number = number, .params = params, .max_epochs = 4});
      members.push_back({number, 0, 4});
    }
    ledger.add_array({.backend = "lanes", .members = members});
    ledger.commit(0, false);
    EXPECT_EQ(small.train(ledger, ThreadPool(small.problem)).ending, Ending::kFinished);
    return small.database.results(1);
  };
  const storage::Results whole = train_with_width(6);
  const storage::Results split = train_with_width(int64_t{1} << 50);
  EXPECT_EQ(split.trials[3].state, State::kFail);
  EXPECT_THAT(split.runs[3][0].failure, HasSubstr("memory"));
  for (const int number : {0, 1, 2}) {
    EXPECT_EQ(split.trials[number].state, State::kComplete);
    EXPECT_EQ(split.runs[number][0].curves, whole.runs[number][0].curves);
  }
}

}  // namespace
}  // namespace hfta::tuner
