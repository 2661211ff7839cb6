#pragma once

#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "tuner/report/leaderboard.h"

namespace hfta::tuner {

// The flags of `leaderboard` that choose and order trials. docs/results.md gives their syntax.
struct Query {
  std::vector<std::string> filters;  // Such as "lr<0.01" or "state=COMPLETE,PRUNED". All must hold.
  std::optional<std::string> sort;   // Such as "lr" or "lr:desc". Default: by rank.
  size_t top = std::numeric_limits<size_t>::max();
};

struct Selection {
  std::vector<const Standing*> standings;  // Into the leaderboard. They keep the ranks that they have there.
  size_t matches = 0;                      // How many there would be without `top`.
};

// Throws InputError for an unknown column or a filter that makes no sense.
[[nodiscard]] Selection select(const Leaderboard& leaderboard, const Query& query);

}  // namespace hfta::tuner
