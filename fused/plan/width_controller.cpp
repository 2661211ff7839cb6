#include "fused/plan/width_controller.h"

#include <algorithm>
#include <span>
#include <vector>

#include "fused/core/divide_up.h"

namespace hfta::fused {
namespace {

constexpr double kLeastGain = 1.1;  // Less than this, for an array twice as wide, is no longer growth.
constexpr double kMostlyIdle = 0.5;

// `measured` is in rising order of width. Widths that are close differ by little more than noise, and are not compared.
bool is_still_growing(std::span<const Measurement> measured) {
  const Measurement& widest = measured.back();
  return widest.throughput && std::ranges::none_of(measured, [&](const Measurement& other) {
           return 3 * other.width <= 2 * widest.width && kLeastGain * other.throughput.value_or(0) > *widest.throughput;
         });
}

}  // namespace

WidthController::Advice WidthController::advise(size_t kind, const PredictedWidths& predicted, int64_t waiting) const {
  const auto found = kinds_.find(kind);
  const History history = found == kinds_.end() ? History() : found->second;
  const int64_t most = most_that_fit(history, predicted);
  const int64_t usual = std::min(predicted.usual, most);
  // A narrower array had too few trials to fill it, as in a late rung, and says nothing about wide ones.
  std::vector<Measurement> measured;
  for (const auto& [width, measurement] : history.by_width) {
    if (width >= usual) measured.push_back(measurement);
  }

  int64_t probe = usual;
  if (!measured.empty()) {
    const Measurement& widest = measured.back();
    probe = std::min(most, widest.width * (widest.utilisation.value_or(1) < kMostlyIdle ? 4 : 2));
    if (!is_still_growing(measured) || 4 * probe < 5 * widest.width) {
      const int64_t best = std::min(most, std::ranges::max(measured, {}, &Measurement::throughput).width);
      return {.width = divide_up(waiting, divide_up(waiting, best))};  // Even arrays, with no thin one at the end.
    }
  }
  // A probe is of no use if too few trials are left to gain from it.
  if (waiting <= std::min(2 * probe, most)) return {.width = waiting};
  return {.width = probe, .is_probe = true};
}

int64_t WidthController::most_that_fit(const History& history, const PredictedWidths& predicted) const {
  int64_t by_memory = predicted.fitting;
  int64_t below_failure = divide_up(history.too_wide, 2);
  if (const auto beyond = history.by_width.lower_bound(history.too_wide); beyond != history.by_width.begin()) {
    const Measurement& widest = std::prev(beyond)->second;
    below_failure = std::max(below_failure, widest.width);
    // In a narrow array, what does not grow with the width would count for too much.
    if (widest.width >= predicted.usual && widest.peak_bytes > 0) {
      by_memory = memory_ / divide_up(widest.peak_bytes, widest.width);
    }
  }
  return std::clamp<int64_t>(std::min(by_memory, below_failure), 1, kMostAutomaticWidth);
}

void WidthController::record(size_t kind, const Measurement& measurement) {
  Measurement& kept = kinds_[kind].by_width[measurement.width];
  if (measurement.throughput || !kept.throughput) kept = measurement;
}

void WidthController::record_too_wide(size_t kind, int64_t width) {
  int64_t& too_wide = kinds_[kind].too_wide;
  too_wide = std::min(too_wide, width);
}

}  // namespace hfta::fused
