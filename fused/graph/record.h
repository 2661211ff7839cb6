#pragma once

#include <span>

#include "fused/graph/graph.h"
#include "fused/task.h"

namespace hfta::fused {

struct Recording {
  Graph graph;
  Literals literals;
  bool may_depend_on_seed = false;  // It reads a tensor that the module holds, but has not registered.
};

// Runs a step function once, in the present grad mode, and gives the graph of what it did. Throws Unfusable if
// replaying that graph might not do the same, and lets the function's own errors through. May change buffers.
[[nodiscard]] Recording record(const StepFunction& function, const Batch& batch, std::span<const NamedTensor> weights);

}  // namespace hfta::fused
