#pragma once

#include <memory>

#include "fused/core/task.h"
#include "fused/graph/fused_graph.h"

// Code that reads a value on the host, as `if mask.all():` does, is recorded along the branch that it took. A *guard*
// says at each step whether it would take that branch again.
namespace hfta::fused {

// For the values that come from the batch alone, so that it can be asked before the pass. Thread-safe.
class BatchGuard {
 public:
  // It always holds.
  BatchGuard() = default;
  // Each of the graph's outputs is a Boolean that must be true, and none depends on a weight or a draw.
  BatchGuard(Graph graph, Literals literals);

  [[nodiscard]] bool is_empty() const { return graph_ == nullptr; }
  // It computes on the host, where a bad index can do no harm, and so waits for the batch's device.
  [[nodiscard]] bool holds(const Batch& batch) const;

 private:
  std::shared_ptr<const FusedGraph> graph_;
};

struct Guards {
  BatchGuard of_batch;
  bool ends_graph = false;  // Whether there are other conditions. The graph's last output then says if they all hold.
};

// By value, whether a guard on the batch cannot have it: it depends on a weight or a draw, or on a product, since that
// guard would run a frozen base a second time.
[[nodiscard]] std::vector<bool> needs_whole_pass(const Graph& graph);

// Takes out of a simplified graph its last `count` outputs, which are Booleans that must be true.
[[nodiscard]] Guards split_off_guards(Graph& graph, Literals& literals, size_t count);

}  // namespace hfta::fused
