#include <ATen/ops/arange.h>
#include <gtest/gtest.h>

#include <numeric>

#include "fused/cuda/runtime/runtime.h"
#include "tuner/data/batches.h"
#include "tuner/data/core/shuffle.h"
#include "tuner/train/gauge.h"

namespace hfta::tuner {
namespace {

class OnDevice : public testing::TestWithParam<c10::Device> {
 protected:
  void SetUp() override {
    if (GetParam().is_cuda() && fused::count_devices(c10::kCUDA) == 0) GTEST_SKIP() << "there is no GPU";
  }

  // Wide enough that a pass has several blocks. Every value differs.
  static Rows counting_rows(int64_t count) {
    const int64_t inputs = GetParam().is_cpu() ? 500 : 60'000;
    return {.features = at::arange(count * inputs, at::kFloat).view({count, inputs}), .targets = at::arange(count)};
  }

  static Rows on_device(const Rows& rows) { return {rows.features.to(GetParam()), rows.targets.to(GetParam())}; }

  static void expect_rows(const Batch& batch, const Rows& rows, std::span<const int64_t> indices) {
    ASSERT_EQ(batch[0].device(), GetParam());
    ASSERT_EQ(batch[0].size(0), std::ssize(indices));
    const Batch got = {batch[0].cpu(), batch[1].cpu()};
    for (int64_t row = 0; const int64_t index : indices) {
      EXPECT_TRUE(got[0][row].equal(rows.features[index]) && got[1][row].equal(rows.targets[index])) << "row " << row;
      ++row;
    }
  }
};

TEST_P(OnDevice, TrainingBatchesAreTheShuffledRowsWhereverTheyAreKept) {
  const Rows rows = counting_rows(103);
  TrainingBatches resident(on_device(rows), {.seed = 5, .batch_size = 10, .steps_per_epoch = 7});
  TrainingBatches prefetched(rows, {.seed = 5, .batch_size = 10, .steps_per_epoch = 7, .prefetch_to = GetParam()});
  std::vector<int64_t> steps(25);
  std::iota(steps.begin(), steps.end(), 0);
  steps.insert(steps.end(), {4, 60, 61, 10, 11});
  for (TrainingBatches* batches : {&resident, &prefetched}) {
    std::vector<Batch> kept;  // All are asked for before any is read, as by a host that runs ahead.
    for (const int64_t step : steps) kept.push_back(batches->at(step / 7, step % 7));
    for (size_t i = 0; i < steps.size(); ++i) {
      const std::vector<int64_t> order = shuffled(103, 5, "batches", steps[i] / 11);
      expect_rows(kept[i], rows, std::span(order).subspan(steps[i] % 11 * 10, steps[i] % 11 == 10 ? 3 : 10));
    }
  }
}

TEST_P(OnDevice, EvaluationBatchesAreTheRowsInOrderWhereverTheyAreKept) {
  const Rows rows = counting_rows(5);
  const std::vector<std::vector<int64_t>> wanted = {{0, 1}, {2, 3}, {4}};
  EvaluationBatches resident(on_device(rows), 2);
  EvaluationBatches prefetched(rows, 2, GetParam());
  for (const int64_t index : {0, 1, 2, 0, 1, 2, 2, 1}) {
    expect_rows(resident.at(0, index), rows, wanted[index]);
    expect_rows(prefetched.at(0, index), rows, wanted[index]);
  }
}

TEST_P(OnDevice, AGaugeTimesNoStepThatWarmsUp) {
  const auto throughput_of = [](const std::vector<int64_t>& steps) {
    const at::Tensor values = at::arange(100'000, GetParam());
    Gauge gauge(GetParam(), 3);
    for (const int64_t rows : steps) {
      gauge.begin_step(rows);
      // Some clocks tick only every few milliseconds.
      for (const double start = training_clock(GetParam()); training_clock(GetParam()) == start;) values.add_(1);
    }
    return gauge.finish().throughput;
  };
  EXPECT_EQ(throughput_of({32, 32, 7, 7}), std::nullopt);
  EXPECT_GT(throughput_of({32, 32, 32, 7, 32}), 0);
}

INSTANTIATE_TEST_SUITE_P(Data, OnDevice, testing::Values(c10::Device(c10::kCPU), c10::Device(c10::kCUDA, 0)),
                         [](const testing::TestParamInfo<c10::Device>& info) {
                           return info.param.is_cpu() ? "Cpu" : "Cuda";
                         });

TEST(CudaNvml, TellsHowBusyTheGpuIs) {
  if (fused::count_devices(c10::kCUDA) == 0) GTEST_SKIP() << "there is no GPU";
  const std::string id = fused::cuda::runtime().pci_bus_id({c10::kCUDA, 0});
  const std::optional<double> share = fused::cuda::utilisation(id);
  if (id.starts_with("simulated")) {
    EXPECT_FALSE(share) << "NVML knows no such GPU";
    return;
  }
  if (!share) GTEST_SKIP() << "NVML is absent, or does not measure the GPU " << id;
  EXPECT_TRUE(*share >= 0 && *share <= 1) << *share;
}

}  // namespace
}  // namespace hfta::tuner
