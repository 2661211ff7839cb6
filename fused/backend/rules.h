#pragma once

#include <c10/core/Device.h>

#include "fused/backend/backend.h"
#include "fused/graph/fused_graph.h"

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

// For a pointwise node with numbers in which the trials differ, which no batching rule allows. Empty for any other.
[[nodiscard]] Kernel expression_kernel(const FusedGraph& graph, const Node& node);

// For op::Leaf, op::Gradients and op::CustomBackward. Empty for any other.
[[nodiscard]] Kernel autograd_kernel(const FusedGraph& graph, const Node& node, const Backend& backend,
                                     c10::Device device);

// Our rules for the layers of a network, in ATen calls on any device, for nodes with no empty input. A rule gives an
// empty kernel for a call that it does not cover.

// One convolution with a group for each trial and group.
[[nodiscard]] Kernel rule_for(const op::Convolution& convolution, const FusedGraph& graph, const Node& node);
[[nodiscard]] Kernel rule_for(const op::Pool& pool, const FusedGraph& graph, const Node& node);

// Trials may differ in `eps`, and in batch norm's momentum.
[[nodiscard]] Kernel rule_for(const op::BatchNorm& norm, const FusedGraph& graph, const Node& node);
[[nodiscard]] Kernel rule_for(const op::GroupNorm& norm, const FusedGraph& graph, const Node& node);
[[nodiscard]] Kernel rule_for(const op::LayerNorm& norm, const FusedGraph& graph, const Node& node);

[[nodiscard]] Kernel rule_for(const op::Embedding& embedding, const FusedGraph& graph, const Node& node);
// Trials may differ in its scale.
[[nodiscard]] Kernel rule_for(const op::Attention& attention, const FusedGraph& graph, const Node& node);

// Trials may differ in label smoothing.
[[nodiscard]] Kernel rule_for(const op::ClassLoss& loss, const FusedGraph& graph, const Node& node);
[[nodiscard]] Kernel rule_for(const op::ElementLoss& loss, const FusedGraph& graph, const Node& node);

}  // namespace hfta::fused
