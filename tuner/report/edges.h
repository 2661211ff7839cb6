#pragma once

#include <string>
#include <vector>

#include "tuner/sweep/sweep.h"

namespace hfta::tuner {

// A sentence for each of the winner's numbers that lies at an end of what the sweep searched, where a better value may
// be just beyond: in the outer twentieth of a range, or the least or greatest of three or more values. An end that
// cannot be passed, such as a dropout of 0, does not count.
[[nodiscard]] std::vector<std::string> edge_warnings(const Sweep& sweep, const search::Params& winner);

}  // namespace hfta::tuner
