#pragma once

#include <functional>

#include "fused/graph/graph.h"

namespace hfta::fused {

// Folds into a layer the nodes that its kernel can apply as it writes its result: a ReLU just after a linear layer, a
// convolution or a batch norm, and a dropout just after a linear layer's ReLU. They move to Node::epilogue, and the
// layer gives the last one's result. Only layers for which `has_kernel` holds get one, and their kernels must apply it.
void fold_epilogues(Graph& graph, const std::function<bool(const Node&)>& has_kernel);

}  // namespace hfta::fused
