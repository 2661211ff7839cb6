#pragma once

#include <optional>
#include <span>
#include <vector>

#include "storage/records.h"

namespace hfta::tuner {

// In seconds of the sweep's running time.
struct Period {
  double started = 0;
  double ended = 0;
};

// For each trial, from the start of its first array to the latest report of its last.
// Empty if it has not started, or its arrays were stored with no times.
[[nodiscard]] std::vector<std::optional<Period>> trial_periods(size_t trials, std::span<const storage::Array> arrays);

}  // namespace hfta::tuner
