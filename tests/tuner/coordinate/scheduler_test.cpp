#include <gtest/gtest.h>

#include "tests/tuner/train/small_sweep.h"
#include "tuner/train/thread_pool.h"

namespace hfta::tuner {
namespace {

// Trains two trials for an epoch, prunes the first, and completes the second.
struct ScriptedScheduler final : search::Scheduler {
  search::Decision decide(std::span<const search::Trial> trials) override {
    const auto trial = [](int64_t number, double lr) {
      return search::Trial{.number = number, .params = {{"lr", lr}}, .max_epochs = 3};
    };
    if (trials.empty()) return {.add = {trial(0, 0.5), trial(1, 0.25)}, .train = {{0, 1}, {1, 1}}};
    if (search::is_live(trials[0].state)) return {.prune = {0}, .train = {{1, 3}}};
    return {};
  }
};

TEST(Coordinator, TrainsWhatAnySchedulerDecides) {
  SmallSweep small("run_cap: 8");
  Ledger ledger(small.database, small.writer, 1);
  ScriptedScheduler scheduler;
  ThreadPool threads(small.problem);
  EXPECT_EQ(coordinate(small.problem, ledger, scheduler, threads, std::chrono::steady_clock::now()).epochs, 4);

  const std::vector<search::Trial> stored = small.database.results(small.writer.sweep_id()).trials;
  ASSERT_EQ(stored.size(), 2);
  EXPECT_EQ(stored[0].state, search::State::kPruned);
  EXPECT_EQ(stored[1].state, search::State::kComplete);
  EXPECT_EQ(std::get<double>(stored[1].params.at("lr")), 0.25);
}

}  // namespace
}  // namespace hfta::tuner
