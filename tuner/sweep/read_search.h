#pragma once

#include "tuner/sweep/sweep.h"
#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {

// Reads the keys of a sweep file that search depends on, but for the seed and the metric. Those, the data and the
// defaults must be read already. Throws InputError.
void read_search(const Node& root, Sweep& sweep, Remarks& remarks);

}  // namespace hfta::tuner
