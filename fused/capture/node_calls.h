#pragma once

#include <functional>
#include <vector>

#include "fused/graph/fused_graph.h"
#include "fused/graph/schemas.h"

// Makes a recorded call again. `op` is the one that the node names.
namespace hfta::fused {

// Gives a tensor for each of the node's results. `copy_of` gives a value that the operator may write to.
[[nodiscard]] std::vector<at::Tensor> call_node(const c10::OperatorHandle& op, const Node& node,
                                                std::vector<c10::IValue> stack,
                                                const std::function<at::Tensor(ValueId)>& copy_of);

void keep_results(Frame& frame, const Node& node, const std::vector<at::Tensor>& results);

// Both of those, for a node whose results are shared.
void run_shared(const c10::OperatorHandle& op, const FusedGraph& graph, const Node& node, Frame& frame);

}  // namespace hfta::fused
