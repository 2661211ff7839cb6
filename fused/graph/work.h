#pragma once

#include "fused/graph/graph.h"

namespace hfta::fused {

// One trial's multiply-adds in a product, convolution or attention, and otherwise 0: those of the forward pass, and as
// many again for each factor that needs a gradient. Padding and masked places count.
[[nodiscard]] int64_t multiply_adds(const Graph& graph, const Node& node);

}  // namespace hfta::fused
