#pragma once

#include <string>
#include <vector>

#include "tuner/data/image/find_arrays.h"
#include "tuner/data/image/labels.h"

namespace hfta::tuner {

// The notices of `arrays`, then the file of each part, then anything that would make a score misleading.
[[nodiscard]] std::vector<std::string> notices_of(const FoundArrays& arrays, const Labels& labels);

}  // namespace hfta::tuner
