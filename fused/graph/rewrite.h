#pragma once

#include "fused/graph/graph.h"

namespace hfta::fused {

// Gives each operation one spelling, so that rules need know only that one: every form of a linear layer becomes
// `linear`, and `view` becomes `reshape`. Drops `contiguous`, and whatever no output or update needs. A value
// then needs a gradient only if the loss, output 0, gives it one. Last, it decodes the operators.
void simplify(Graph& graph, Literals& literals);

}  // namespace hfta::fused
