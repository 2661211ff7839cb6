#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "search/trial.h"
#include "tuner/report/dimensions.h"
#include "tuner/sweep/sweep.h"

namespace hfta::tuner {

struct Importance {
  std::vector<double> shares;  // For each dimension. They add up to 1, unless all are 0.
  double explained = 0;        // The forest's R² on trials that its trees did not see. Below 0.1 or so, all is noise.
};

// Permutation importance. A random forest learns each trial's place in the leaderboard from its parameters, and a
// parameter's share is how much the error on unseen trials grows when its values are shuffled. Places stand in for
// scores so that one huge loss does not decide everything, and so that diverged trials count, as the worst. Failed and
// live trials do not count. If `brackets` has one for each trial, a place is within the bracket: Hyperband lets some
// brackets train longer, whatever their parameters.
//
// Empty with fewer than ten trials that count, or if they all tie. The same trials always give the same answer.
[[nodiscard]] std::optional<Importance> estimate_importance(std::span<const search::Trial> trials, search::Goal goal,
                                                            std::span<const Dimension> dimensions,
                                                            std::span<const size_t> brackets = {});

// A sentence for each of the winner's numbers that lies at an end of what the sweep searched, where a better value may
// be just beyond: in the outer twentieth of a range, or the least or greatest of three or more values. An end that
// cannot be passed, such as a dropout of 0, does not count.
[[nodiscard]] std::vector<std::string> edge_warnings(const Sweep& sweep, const search::Params& winner);

}  // namespace hfta::tuner
