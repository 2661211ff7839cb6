#pragma once

#include <string>
#include <vector>

#include "tuner/data/table/columns.h"

namespace hfta::tuner {

// Warnings for the inputs that give the target away: one that all but decides it, or two whose sum, difference, product
// or ratio it is. Only the user knows whether they are at hand when a prediction is needed.
[[nodiscard]] std::vector<std::string> warn_of_leaks(const Columns& columns, const std::string& file);

}  // namespace hfta::tuner
