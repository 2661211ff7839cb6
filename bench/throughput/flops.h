#pragma once

#include <cstdint>

#include "fused/graph/graph.h"

namespace hfta::bench {

// The floating-point operations of one trial's forward and backward pass. Only products count: linear layers,
// convolutions, attention and other matrix products, at two operations per multiply-add, padding and masked places
// included. Each counts once forward, and once more for each of its two factors that needs a gradient.
[[nodiscard]] int64_t count_flops(const fused::Graph& graph);

}  // namespace hfta::bench
