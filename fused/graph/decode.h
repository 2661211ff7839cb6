#pragma once

#include "fused/graph/graph.h"

namespace hfta::fused {

// Sets each node's `op` and `half_precision` from its name and arguments. No later code reads those as ATen spells
// them, except to call ATen.
void decode_operators(Graph& graph);

}  // namespace hfta::fused
