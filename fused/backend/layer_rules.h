#pragma once

#include "fused/graph/fused_graph.h"

namespace hfta::fused {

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
