// Whole sweeps, under an allocator with a real limit.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "fused/cpu/kernels/vector.h"
#include "tests/fused/core/memory_limit.h"
#include "tests/tuner/train/small_sweep.h"
#include "tuner/coordinate/coordinator.h"
#include "tuner/coordinate/winner.h"
#include "tuner/train/thread_pool.h"

namespace hfta::tuner {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::Field;

// A model of this width has 2 MiB of weights, so a store takes 8 MiB for each lane or trial.
const std::string kWide = "parameters.width=720";
const int64_t kPackBytes = 8 * kMiB * fused::cpu::Simd().lanes();

struct Trained {
  storage::Results results;
  std::vector<storage::Array> arrays;
  TrainingStats stats;

  [[nodiscard]] std::vector<std::map<std::string, std::vector<double>>> curves() const {
    std::vector<std::map<std::string, std::vector<double>>> all;
    for (const std::vector<storage::Run>& runs : results.runs) all.push_back(runs[0].curves);
    return all;
  }

  // Negative for an array that ran out of memory.
  [[nodiscard]] std::vector<int64_t> widths() const {
    std::vector<int64_t> all;
    for (const storage::Array& array : arrays) {
      all.push_back(std::ssize(array.members) * (array.failure == storage::kOutOfMemory ? -1 : 1));
    }
    return all;
  }
};

Trained train_sweep(std::vector<std::string> overrides, const RunOptions& options, const Machine& machine = {}) {
  overrides.insert(overrides.begin(), {"steps_per_epoch=2", "parameters.epochs=2", "parameters.batch_size=8",
                                       "parameters.seed={min: 0, max: 1000}", "lr={min: 0.0001, max: 0.001}"});
  SmallSweep small("", options, machine, overrides);
  Ledger ledger(small.database, small.writer, 1);
  const TrainingStats stats = small.train(ledger, ThreadPool(small.problem));
  return {small.database.results(1), small.database.arrays(1), stats};
}

auto is_complete() { return Field(&search::Trial::state, search::State::kComplete); }

TEST(Memory, ArraysThatCrowdEachOtherOutKeepTheirMembersAndTheirBits) {
  const std::vector<std::string> sweep = {kWide, "run_cap=8"};
  const RunOptions options = {.kernels = "lanes", .width = 2, .threads = 3};
  const Trained roomy = train_sweep(sweep, options);
  const MemoryLimit limit(kPackBytes + 50 * kMiB);
  const int64_t before = fused::host_tensor_bytes();
  const Trained tight = train_sweep(sweep, options, {.for_unsaved_state = 0});
  EXPECT_GT(tight.stats.times_out_of_memory, 0);
  EXPECT_THAT(tight.widths(), ElementsAre(2, 2, 2, 2));
  EXPECT_THAT(tight.results.trials, Each(is_complete()));
  EXPECT_EQ(tight.curves(), roomy.curves());
  EXPECT_EQ(fused::host_tensor_bytes(), before) << "nothing is left of the arrays that threw";

  const Trained planned = train_sweep(sweep, options, {.for_all_arrays = kPackBytes * 3 / 2, .for_unsaved_state = 0});
  EXPECT_EQ(planned.stats.times_out_of_memory, 0);
  EXPECT_EQ(planned.curves(), roomy.curves());
}

TEST(Memory, AWidthThatRanOutIsHalvedAndNotPlannedAgain) {
  const std::vector<std::string> sweep = {kWide, "run_cap=40"};
  (void)train_sweep({kWide, "run_cap=2"}, {.kernels = "rows"});
  const MemoryLimit limit(130 * kMiB);  // A trial takes 10 MiB through ATen.
  const Trained trained = train_sweep(sweep, {.kernels = "rows"},
                                      {.adapts_widths = true, .for_one_array = 240 * kMiB, .for_unsaved_state = 0});
  EXPECT_THAT(trained.widths(), ElementsAre(-16, 8, 8, 8, 8, 8));
  EXPECT_THAT(trained.results.trials, Each(is_complete()));
  for (const storage::Array& array : std::span(trained.arrays).subspan(1)) {
    EXPECT_EQ(array.backend, "rows");
    EXPECT_NEAR(array.usage.peak_bytes, 80 * kMiB, 8 * kMiB);
    EXPECT_GT(array.usage.throughput, 0);
  }
}

TEST(Memory, ALonePackGivesWayToAtenUnlessLanesWereAskedFor) {
  const auto train_from_lanes = [](const std::string& kernels) {
    SmallSweep small("run_cap: 1", {.kernels = kernels}, {}, {"steps_per_epoch=1"});
    Ledger ledger(small.database, small.writer, 1);
    // Most of its memory is activations, so that a pack takes several times what the self-check through ATen does.
    ledger.add(
        {.params = {{"width", int64_t{20'000}}, {"depth", int64_t{1}}, {"epochs", int64_t{1}}}, .max_epochs = 1});
    ledger.add_array({.backend = "lanes", .members = {{0, 0, 1}}});
    ledger.commit(0, false);
    small.train(ledger, ThreadPool(small.problem));
    return Trained{small.database.results(1), small.database.arrays(1)};
  };
  fused::limit_host_memory(fused::host_memory());  // So that peaks are measured.
  const int64_t pack = train_from_lanes("lanes").arrays.at(0).usage.peak_bytes;
  (void)train_sweep({"run_cap=1"}, {.kernels = "rows"});
  const MemoryLimit limit(pack * 3 / 4);
  const Trained automatic = train_from_lanes("auto");
  EXPECT_THAT(automatic.results.trials, Each(is_complete()));
  EXPECT_THAT(automatic.arrays, ElementsAre(Field(&storage::Array::failure, storage::kOutOfMemory),
                                            Field(&storage::Array::backend, "rows")));
  EXPECT_THAT(train_from_lanes("lanes").results.runs[0][0].failure, testing::HasSubstr("kernels=auto"));
}

TEST(Memory, ALackOfItDuringCaptureOrTheSelfCheckIsNotHeldAgainstTheModel) {
  for (const int64_t room : {1 * kMiB, 12 * kMiB}) {  // Capture needs the weights, and the check two stores.
    SmallSweep small("", {.kernels = "rows"});
    const search::Params params = {{"width", int64_t{720}}};
    const std::vector recipes = {small.problem.recipe(params, 0)};
    const Feed feed = small.problem.feed(params, 0);
    const auto fuser = small.problem.fuser(feed, small.problem.fold(feed).validation);
    {
      const MemoryLimit limit(room);
      EXPECT_EQ(fuser->plan(recipes).at(0).backend, "rows");
      EXPECT_THROW((void)fuser->make_array(recipes, "rows"), c10::OutOfMemoryError);
    }
    const fused::ArrayPlan plan = fuser->plan(recipes).at(0);
    EXPECT_EQ(plan.backend, "rows");
    EXPECT_EQ(plan.reason, "");
  }
}

TEST(Memory, AProcessThatIsFullWithoutArraysStopsAndFailsNoTrial) {
  SmallSweep small("run_cap: 4", {.kernels = "lanes"}, {}, {kWide, "steps_per_epoch=1"});
  Ledger ledger(small.database, small.writer, 1);
  const auto train_all = [&] { small.train(ledger, ThreadPool(small.problem)); };
  {
    const MemoryLimit limit(8 * kMiB);
    EXPECT_THAT(train_all, testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("Raise `memory`")));
  }
  train_all();
  EXPECT_THAT(small.database.results(1).trials, Each(is_complete()));
  EXPECT_EQ(small.database.arrays(1).size(), 1);
}

TEST(Memory, ATestScoreThatHasNoRoomComesWithTheNextResume) {
  SmallSweep small("run_cap: 1", {.kernels = "lanes"}, {}, {kWide, "data.test=0.1", "steps_per_epoch=1"});
  Ledger ledger(small.database, small.writer, 1);
  small.train(ledger, ThreadPool(small.problem));
  const storage::Metrics score = ledger.results().runs[0][0].test;
  ASSERT_FALSE(score.empty());
  ledger.set_test_metrics(0, 0, {});
  {
    const MemoryLimit limit(4 * kMiB);
    test_winner(small.problem, ledger);
  }
  EXPECT_TRUE(ledger.results().runs[0][0].test.empty());
  test_winner(small.problem, ledger);
  EXPECT_EQ(ledger.results().runs[0][0].test, score);
}

TEST(AdaptedWidths, ChangeNoTrialAndGoBeyondTheDefaultRound) {
  const std::vector<std::string> sweep = {"run_cap=300", "parameters.dropout=0", "parameters.epochs=1"};
  const Trained usual = train_sweep(sweep, {.kernels = "rows"});
  const Trained adapted = train_sweep(sweep, {.kernels = "rows"}, {.adapts_widths = true});
  ASSERT_EQ(adapted.results.trials.size(), 300);
  for (const search::Trial& trial : adapted.results.trials) {
    EXPECT_EQ(trial.params, usual.results.trials[trial.number].params);
    EXPECT_NEAR(trial.scores.at(0).value, usual.results.trials[trial.number].scores.at(0).value, 1e-5);
  }
  EXPECT_TRUE(std::ranges::any_of(adapted.arrays, [](const storage::Array& array) {
    return array.members.front().trial < 256 && array.members.back().trial >= 256;
  }));
}

TEST(AdaptedWidths, HyperbandPromotesTheSameTrials) {
  const std::vector<std::string> sweep = {"parameters.epochs=null", "method=hyperband", "hyperband={max_epochs: 27}",
                                          "parameters.dropout=0"};
  const Trained usual = train_sweep(sweep, {.kernels = "rows"});
  const Trained adapted = train_sweep(sweep, {.kernels = "rows"}, {.adapts_widths = true, .for_one_array = 20'000});
  ASSERT_EQ(adapted.results.trials.size(), usual.results.trials.size());
  EXPECT_NE(adapted.widths(), usual.widths());
  for (const search::Trial& trial : adapted.results.trials) {
    EXPECT_EQ(trial.state, usual.results.trials[trial.number].state);
    EXPECT_EQ(trial.scores.size(), usual.results.trials[trial.number].scores.size());
  }
}

TEST(Prefetching, ChangesNoResult) {
  const std::vector<std::string> sweep = {"run_cap=3", "steps_per_epoch=7", "data.test=0.1"};
  const Trained resident = train_sweep(sweep, {});
  const Trained prefetched = train_sweep(sweep, {}, {.prefetches = true});
  EXPECT_EQ(prefetched.curves(), resident.curves());
  EXPECT_THAT(prefetched.results.trials, Each(is_complete()));
}

}  // namespace
}  // namespace hfta::tuner
