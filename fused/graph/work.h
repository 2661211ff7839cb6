#pragma once

#include "fused/graph/graph.h"

namespace hfta::fused {

// The multiply-adds of a node's forward pass for one trial, or 0 if it is no product, convolution or attention.
[[nodiscard]] int64_t multiply_adds(const Graph& graph, const Node& node);

}  // namespace hfta::fused
