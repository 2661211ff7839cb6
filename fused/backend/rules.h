#pragma once

#include <c10/core/Device.h>

#include "fused/backend/backend.h"

// The ways to run a node through ATen, on any device. A kernel refers to its graph and node, which must outlive it.
namespace hfta::fused {

// One plain call, for a node whose results are shared.
[[nodiscard]] Kernel shared_kernel(const FusedGraph& graph, const Node& node);

// Our own rule for the node, or an empty kernel if we have none. The back end draws dropout's masks.
[[nodiscard]] Kernel aten_kernel(const FusedGraph& graph, const Node& node, const Backend& backend);

// Gives x with the dropout of a node applied.
[[nodiscard]] std::function<at::Tensor(const at::Tensor& x, const Frame&)> dropout_of(const FusedGraph& graph,
                                                                                      const Node& node,
                                                                                      const Backend& backend);

// LibTorch's batching rule, as torch.func.vmap uses, or an empty kernel if it has none.
[[nodiscard]] Kernel batching_kernel(const FusedGraph& graph, const Node& node, c10::Device device);

// A call per trial. It runs any node.
[[nodiscard]] Kernel loop_kernel(const FusedGraph& graph, const Node& node);

}  // namespace hfta::fused
