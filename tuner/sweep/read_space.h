#pragma once

#include <vector>

#include "tuner/sweep/sweep.h"
#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {

// Reads `parameters` into the sweep's space, with its places and its epochs_parameter. The sweep's method, data and
// defaults must be read already. Throws InputError.
void read_space(const Node& parameters, Sweep& sweep, Remarks& remarks);

// Reads `try_first`, once the space is read. Throws InputError.
[[nodiscard]] std::vector<search::Params> read_try_first(const Node& node, const Sweep& sweep, Remarks& remarks);

}  // namespace hfta::tuner
