#pragma once

#include <vector>

#include "fused/backend/backend.h"
#include "fused/backend/rule.h"

namespace hfta::fused {

struct Choice {
  const Node* node = nullptr;
  Rule rule = Rule::kLoop;
  Kernel kernel;  // Empty for Rule::kKernel, since the back end's context compiles those nodes together.
};

// The best rule for each node, in an order in which they can run. If it `uses_kernels`, it also folds epilogues into
// the layers that the back end has kernels for, and merges the pointwise chains that it has.
[[nodiscard]] std::vector<Choice> schedule(FusedGraph& graph, const Backend& backend, c10::Device device,
                                           bool uses_kernels = true);

// Runs one node's kernel in the node's grad mode, unless gradients are off, and checks its results.
void run_node(const FusedGraph& graph, const Node& node, const Kernel& kernel, Frame& frame);

}  // namespace hfta::fused
