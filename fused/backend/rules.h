#pragma once

#include <c10/core/Device.h>

#include "fused/graph/fused_graph.h"

// The ways to run a node through ATen, on any device. A kernel refers to its graph and node, which must outlive it.
namespace hfta::fused {

// One plain call, for a node whose results are shared.
[[nodiscard]] Kernel shared_kernel(const FusedGraph& graph, const Node& node);

// Whether a `linear` node has a matrix of weights, at most a vector of biases, and nothing empty.
[[nodiscard]] bool is_plain_linear(const Graph& graph, const Node& node);

// Our own rule for the node, or an empty kernel if we have none.
[[nodiscard]] Kernel aten_kernel(const FusedGraph& graph, const Node& node);

// LibTorch's batching rule, as torch.func.vmap uses, or an empty kernel if it has none.
[[nodiscard]] Kernel batching_kernel(const FusedGraph& graph, const Node& node, c10::Device device);

// A call per trial. It runs any node.
[[nodiscard]] Kernel loop_kernel(const FusedGraph& graph, const Node& node);

}  // namespace hfta::fused
