#pragma once

#include <string>
#include <vector>

#include "tuner/data/image/collection.h"
#include "tuner/data/image/labels.h"

namespace hfta::tuner {

// Those of `arrays`, and then where each part comes from and whatever about it would make a score mislead.
[[nodiscard]] std::vector<std::string> notices_of(const FoundArrays& arrays, const Labels& labels);

}  // namespace hfta::tuner
