#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fused/exec/sections.h"
#include "fused/graph/fused_graph.h"

namespace hfta::fused {

// Consecutive nodes that some neighbouring sections have in common. To the rules it is a graph like any other, whose
// trials are those sections'. What it takes from earlier segments is listed among its batch if shared, and otherwise
// among its weights.
struct Segment {
  // Some sections' part of an earlier segment's output.
  struct Source {
    size_t segment = 0;
    size_t output = 0;
    size_t first_section = 0;  // Counted within that segment.
    size_t sections = 0;
  };
  struct Import {
    ValueId id = kNoValue;
    std::vector<Source> sources;  // In the order of their slots.
  };
  struct Link {
    size_t inner = 0;  // A value's id, or for `results` a place in the graph's outputs.
    size_t outer = 0;  // A place in the batch, in the store, or in the outputs of the whole pass.
  };

  int64_t first_slot = 0;
  std::vector<int64_t> section_widths;
  std::vector<Link> batch, weights, results;
  std::vector<Import> imports;
  // Its updates name the store's weights. In a partial array its first output is a placeholder, so that no rule takes
  // it for the loss.
  std::unique_ptr<FusedGraph> graph;
};

// All of a graph, for trials that have it in common.
[[nodiscard]] Segment whole_segment(const Graph& graph, std::span<const Literals* const> trials);

// One pass of an array, in an order in which it can run. There is a capture per slot.
[[nodiscard]] std::vector<Segment> cut_into_segments(std::span<const std::shared_ptr<const Capture>> captures,
                                                     size_t pass);

}  // namespace hfta::fused
