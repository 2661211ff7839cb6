#pragma once

#include "fused/graph/fused_graph.h"

// Our rules for the layers of a network, in ATen calls on any device. aten_rules.cpp lists the operators that each is
// for. A rule gives an empty kernel for a call that it does not cover, such as one with no axis of rows.
namespace hfta::fused {

// Plain and transposed, over one to three axes: one convolution with a group for each trial and group.
[[nodiscard]] Kernel convolution_rule(const FusedGraph& graph, const Node& node);

// Any pool whose name says over how many axes it works, as `max_pool2d` does, with or without indices.
[[nodiscard]] Kernel pooling_rule(const FusedGraph& graph, const Node& node);

// Trials may differ in `eps`, and in batch norm's momentum.
[[nodiscard]] Kernel batch_norm_rule(const FusedGraph& graph, const Node& node);
[[nodiscard]] Kernel group_norm_rule(const FusedGraph& graph, const Node& node);
[[nodiscard]] Kernel layer_norm_rule(const FusedGraph& graph, const Node& node);

[[nodiscard]] Kernel embedding_rule(const FusedGraph& graph, const Node& node);

// scaled_dot_product_attention with no dropout. Trials may differ in its scale.
[[nodiscard]] Kernel attention_rule(const FusedGraph& graph, const Node& node);

// Cross-entropy or the negative log-likelihood, in any of their forms. Trials may differ in label smoothing.
[[nodiscard]] Kernel class_loss_rule(const FusedGraph& graph, const Node& node);

// A loss that compares each element with its target, and then takes a mean or a sum.
[[nodiscard]] Kernel elementwise_loss_rule(const FusedGraph& graph, const Node& node);

}  // namespace hfta::fused
