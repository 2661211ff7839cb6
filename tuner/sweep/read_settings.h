#pragma once

#include "tuner/sweep/sweep.h"
#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {

// Reads the tree of a sweep file, or of stored settings without their `defaults`. `sweep` comes with the name to use if
// the tree has none, the defaults of parameters, and the place of the file. Throws InputError.
[[nodiscard]] Sweep read_settings(const Node& root, Sweep sweep);

}  // namespace hfta::tuner
