#include "fused/plan/width_controller.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace hfta::tuner {
namespace {

using testing::ElementsAre;

// A device whose step takes the same time up to some width, and grows in line with it from there.
struct Simulation {
  fused::PredictedWidths predicted = {.usual = 4, .fitting = 1000};
  int64_t saturated_at = 16;
  int64_t memory = 1000;
  int64_t bytes_per_trial = 1;
  bool has_utilisation = false;
  bool has_throughput = true;

  // The widths of the arrays, in order. One that runs out of memory is negative, and its trials wait again.
  [[nodiscard]] std::vector<int64_t> widths_for(int64_t waiting) const {
    fused::WidthController controller(memory);
    std::vector<int64_t> widths;
    while (waiting > 0) {
      const int64_t width = controller.advise(0, predicted, waiting).width;
      if (width < 1 || width > waiting) throw std::logic_error("the advice is out of range");
      const bool fits = width * bytes_per_trial <= memory;
      widths.push_back(fits ? width : -width);
      if (!fits) {
        controller.record_too_wide(0, width);
        continue;
      }
      const auto busy = static_cast<double>(std::min(width, saturated_at));
      controller.record(0, {.width = width,
                            .throughput = has_throughput ? std::optional(100 * busy) : std::nullopt,
                            .peak_bytes = width * bytes_per_trial,
                            .utilisation = has_utilisation ? std::optional(busy / saturated_at) : std::nullopt});
      waiting -= width;
    }
    return widths;
  }
};

TEST(WidthController, DoublesUntilThroughputStopsGrowingAndThenMakesEvenArrays) {
  EXPECT_THAT(Simulation().widths_for(130), ElementsAre(4, 8, 16, 32, 14, 14, 14, 14, 14));
}

TEST(WidthController, WidensFasterWhileTheDeviceIsMostlyIdle) {
  EXPECT_THAT((Simulation{.saturated_at = 128, .has_utilisation = true}.widths_for(852)),
              ElementsAre(4, 16, 64, 128, 256, 128, 128, 128));
}

TEST(WidthController, SpendsNoSmallSweepOnProbes) {
  const Simulation small{.predicted = {.usual = 1500, .fitting = 2048}, .saturated_at = 5000, .memory = 1 << 20};
  EXPECT_THAT(small.widths_for(256), ElementsAre(256));
  EXPECT_THAT(small.widths_for(2000), ElementsAre(2000));
  EXPECT_THAT(Simulation().widths_for(7), ElementsAre(7));
}

TEST(WidthController, MeasuredMemoryCorrectsThePrediction) {
  EXPECT_THAT((Simulation{.saturated_at = 1000, .bytes_per_trial = 40}.widths_for(103)),
              ElementsAre(4, 8, 16, 25, 25, 25));
  EXPECT_THAT((Simulation{.predicted = {.usual = 4, .fitting = 4}, .saturated_at = 1000}.widths_for(50)),
              ElementsAre(4, 8, 16, 22));
}

TEST(WidthController, NeverReturnsToAWidthThatRanOutOfMemory) {
  EXPECT_THAT((Simulation{.predicted = {.usual = 64, .fitting = 64}, .bytes_per_trial = 50}.widths_for(64)),
              ElementsAre(-64, -32, 16, 16, 16, 16));
}

TEST(WidthController, StopsProbingWhereArraysAreTooShortToTime) {
  EXPECT_THAT(Simulation{.has_throughput = false}.widths_for(16), ElementsAre(4, 4, 4, 4));
}

TEST(WidthController, LearnsNothingFromAThinArrayOrFromAnotherKind) {
  fused::WidthController controller(1000);
  controller.record(0, {.width = 2, .throughput = 1e6, .peak_bytes = 900});
  controller.record(1, {.width = 8, .throughput = 1, .peak_bytes = 900});
  controller.record_too_wide(1, 2);
  const auto advice = controller.advise(0, {.usual = 8, .fitting = 100}, 500);
  EXPECT_EQ(advice.width, 8);
  EXPECT_TRUE(advice.is_probe);
}

RC_GTEST_PROP(WidthController, EveryTrialTrainsAndMemoryRunsOutOnlyAFewTimes, ()) {
  const auto up_to = [](int64_t most) { return *rc::gen::resize(100, rc::gen::inRange<int64_t>(1, most + 1)); };
  const int64_t usual = up_to(300);
  const Simulation simulation{.predicted = {.usual = usual, .fitting = usual * up_to(6)},
                              .saturated_at = up_to(500),
                              .bytes_per_trial = up_to(30) * up_to(30),
                              .has_utilisation = up_to(2) == 1};
  const int64_t trials = up_to(3000);
  std::vector<int64_t> widths = simulation.widths_for(trials);
  RC_ASSERT(std::erase_if(widths, [](int64_t width) { return width < 0; }) <= 10U);  // Each halves the width.
  RC_ASSERT(std::reduce(widths.begin(), widths.end()) == trials);
}

}  // namespace
}  // namespace hfta::tuner
