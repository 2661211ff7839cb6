#pragma once

#include <map>

#include "tuner/data/dataset.h"
#include "tuner/data/origin.h"

namespace hfta::tuner {

// Data that a program has in memory. Each part has as many tensors, of the same types and shapes but for axis 0, which
// counts the part's rows. A batch has some rows of each, as they are, and the last is the target.
// Nobody may write to them. Throws InputError if they cannot be split as the settings ask.
[[nodiscard]] Dataset dataset_of(const std::map<Origin, Batch>& parts, const DataSettings& settings);

}  // namespace hfta::tuner
