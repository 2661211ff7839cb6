#pragma once

#include <vector>

#include "tuner/sweep/sweep.h"
#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {

// Reads the tree of a sweep file, or of stored settings without their `defaults`. `sweep` comes with the name to use if
// the tree has none, the defaults of parameters, and the place of the file. Throws InputError.
[[nodiscard]] Sweep read_settings(const Node& root, Sweep sweep);

// Reads the keys of a sweep file that search depends on, but for the seed and the metric. Those, the data and the
// defaults must be read already. Throws InputError.
void read_search(const Node& root, Sweep& sweep, Remarks& remarks);

// Reads `parameters` into the sweep's space, with its places and its epochs_parameter. The sweep's method, data and
// defaults must be read already. Throws InputError.
void read_space(const Node& parameters, Sweep& sweep, Remarks& remarks);

// Reads `try_first`, once the space is read. Throws InputError.
[[nodiscard]] std::vector<search::Params> read_try_first(const Node& node, const Sweep& sweep, Remarks& remarks);

}  // namespace hfta::tuner
