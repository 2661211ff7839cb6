#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/database.h"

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

[[nodiscard]] std::string sweeps_text(std::span<const SweepOverview> sweeps);

}  // namespace hfta::tuner
