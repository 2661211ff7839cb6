#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/database.h"
#include "storage/records.h"

// What the reports of every format derive from a database's sweeps and arrays.
namespace hfta::tuner {

// One line of `list`.
struct SweepOverview {
  storage::Sweep sweep;
  int64_t trials = 0;
  int64_t ended = 0;  // Trials that will train no more.
  std::optional<int64_t> winner;
  std::optional<double> value;  // The winner's.
};

// Oldest first.
[[nodiscard]] std::vector<SweepOverview> list_sweeps(const storage::Database& database);

// "open", "done", "out of memory" or "error".
[[nodiscard]] std::string array_state(const storage::Array& array);

// In seconds of the sweep's running time.
struct Period {
  double started = 0;
  double ended = 0;
};

// For each trial, from the start of its first array to the latest report of its last.
// Empty if it has not started, or its arrays were stored with no times.
[[nodiscard]] std::vector<std::optional<Period>> trial_periods(size_t trials, std::span<const storage::Array> arrays);

}  // namespace hfta::tuner
