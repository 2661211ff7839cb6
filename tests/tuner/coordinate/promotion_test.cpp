#include <ATen/ops/zeros.h>
#include <gtest/gtest.h>

#include "fused/core/device.h"
#include "tests/tuner/coordinate/crashing_executor.h"
#include "tests/tuner/train/small_sweep.h"
#include "tuner/coordinate/coordinator.h"

namespace hfta::tuner {
namespace {

TEST(ResidentStates, TheOldestMakeRoomAndEachIsTakenOnce) {
  ResidentStates states(100);
  for (int64_t trial = 0; trial < 3; ++trial) {
    ASSERT_TRUE(states.make_room(40));
    states.add({{{trial, 0, 7}, Snapshot{.weights = {{"w", at::zeros({trial})}}}}}, 40);
  }
  EXPECT_FALSE(states.make_room(101));
  EXPECT_FALSE(states.take({0, 0, 7}));
  EXPECT_FALSE(states.take({1, 0, 8})) << "another step";
  EXPECT_EQ(states.take({1, 0, 7}).value().weights.at(0).tensor.numel(), 1);
  EXPECT_FALSE(states.take({1, 0, 7}));
  EXPECT_TRUE(states.clear());
  EXPECT_FALSE(states.clear());
}

TEST(CudaPromotions, TrainBeforeTheirCheckpointsAreWrittenWithOrWithoutRoomOnTheGpu) {
  if (fused::count_devices(c10::kCUDA) == 0) GTEST_SKIP() << "there is no GPU";
  std::vector<double> losses;
  for (const Machine& machine : {Machine(), Machine{.device = {c10::kCUDA, 0}},
                                 Machine{.device = {c10::kCUDA, 0}, .for_resident_states = 1 << 20}}) {
    SmallSweep small("run_cap: 4\nearly_terminate: {type: hyperband, min_iter: 1, eta: 2}", {}, machine);
    Ledger ledger(small.database, small.writer, 1);
    int64_t unsaved = 0;
    const auto count_unsaved = [&](const Job& job) {
      for (const JobSlot& slot : job.slots) unsaved += slot.run.steps > 0 && slot.run.checkpoint.empty();
      return false;
    };
    const TrainingStats stats = small.train(ledger, CrashingExecutor(small.problem, count_unsaved));
    EXPECT_EQ(unsaved > 0, machine.device.is_cuda());
    int64_t epochs = 0;
    for (const auto& runs : ledger.results().runs) epochs += runs[0].epochs();
    EXPECT_EQ(stats.epochs, epochs) << "none is trained twice";
    losses.push_back(ledger.results().runs[ledger.leader()->number][0].curves.at("val_loss").at(3));
    EXPECT_NEAR(losses.back(), losses.front(), 1e-4);
  }
}

}  // namespace
}  // namespace hfta::tuner
