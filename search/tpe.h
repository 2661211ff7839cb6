#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "search/parzen.h"
#include "search/settings.h"

namespace hfta::search {

// The tree-structured Parzen estimator (Bergstra et al., NeurIPS 2011) for one round. It fits one density to the best
// trials and another to the rest, and suggests where the first is largest against the second.
// Trials count in the leaderboard's order: pruned ones after complete ones, and diverged and failed ones as the worst.
class Tpe {
 public:
  // Whether there are enough results to learn from. Until then, draw at random.
  [[nodiscard]] static bool has_enough(std::span<const Trial> trials);

  // The settings must outlive it. No trial is live.
  Tpe(const Settings& settings, std::span<const Trial> trials);

  // A configuration for the trial with this number. Empty if `is_new` accepts none of the candidates.
  [[nodiscard]] std::optional<Params> suggest(int64_t number, const std::function<bool(const Params&)>& is_new) const;

  // Counts a member of the round as a poor result, so that the next suggestions keep away from it.
  void add_pending(const Params& params);

 private:
  [[nodiscard]] Point locate(const Params& params) const;

  const Settings* settings_;
  Parzen good_;
  Parzen rest_;
  std::vector<Spread> rest_spreads_;
};

}  // namespace hfta::search
