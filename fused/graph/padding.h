#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "fused/graph/graph.h"

namespace hfta::fused {

// Trials whose graphs differ only in sizes get one graph, in which each axis has the largest of their sizes. A trial's
// numbers lie at the start of each axis. All else is zero, in values, weights and their gradients, so a trial computes
// what it would alone, but for rounding. What a trial's own sizes decide, such as masks, becomes its literals.

// The same graph with no sizes. Those that may be padded together have the same text.
[[nodiscard]] Graph without_sizes(Graph graph);

// The sizes that a value has among some trials.
struct SizeRange {
  std::vector<int64_t> least, most;

  [[nodiscard]] bool varies(size_t axis) const { return least[axis] != most[axis]; }
  [[nodiscard]] bool varies() const { return least != most; }
};

// Adds a trial's graph to the ranges, which are by value and start empty.
void widen(std::vector<SizeRange>& ranges, const Graph& graph);

// Its message completes "those that differ reach ...".
class CannotPad : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Pads one trial's graph, which the ranges hold. Throws CannotPad if a size that varies reaches an operator, or an axis
// of one, for which there is no exact rule. Trials that also differ in whole-number arguments still get other graphs.
void pad(Graph& graph, Literals& literals, const std::vector<SizeRange>& ranges);

}  // namespace hfta::fused
