#pragma once

#include <functional>

#include "fused/graph/graph.h"

namespace hfta::fused {

// Gives each operation one spelling, so that rules need know only that one: every form of a linear layer becomes
// `linear`, and `view` becomes `reshape`. Drops `contiguous`, and whatever no output or update needs. A value
// then needs a gradient only if the loss, output 0, gives it one. Last, it decodes the operators.
void simplify(Graph& graph, Literals& literals);

// Drops the nodes and constants that no output or update needs.
void remove_unused(Graph& graph, Literals& literals);

// Sets each node's `op` and `half_precision` from its name and arguments. No later code reads those as ATen spells
// them, except to call ATen.
void decode_operators(Graph& graph);

// Makes the float32 products, convolutions and attention of a graph take and give `type`, by adding casts. Views, ReLUs
// and max pooling, which round nothing, pass such a result on as it is. All else stays in float32.
void add_casts(Graph& graph, at::ScalarType type);

// Folds into a layer the nodes that its kernel can apply as it writes its result: a ReLU just after a linear layer, a
// convolution or a batch norm, and a dropout just after a linear layer's ReLU. They move to Node::epilogue, and the
// layer gives the last one's result. Only layers for which `has_kernel` holds get one, and their kernels must apply it.
void fold_epilogues(Graph& graph, const std::function<bool(const Node&)>& has_kernel);

}  // namespace hfta::fused
