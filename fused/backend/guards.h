#pragma once

#include "fused/graph/fused_graph.h"

// On a GPU, a step cannot stop to ask whether an operator's arguments are in their domains (graph/domains.h). So it
// mends those that are not, and leaves a note in the device's memory, which is read before any result is.
namespace hfta::fused {

// The node's kernel with that guard before it, if it needs one. The note goes to Frame::complaint.
[[nodiscard]] Kernel guarded(Kernel kernel, const FusedGraph& graph, const Node& node);

// Throws std::runtime_error if a guard has left a note in this tensor, as the operator would have on a CPU.
void throw_any_complaint(const at::Tensor& complaint);

}  // namespace hfta::fused
