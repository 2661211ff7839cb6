#pragma once

#include <optional>

#include "fused/cpu/kernels/pool.h"
#include "fused/graph/graph.h"

namespace hfta::fused::lanes {

// A pool, or a sum, mean or maximum over some axes.
struct Pooling {
  enum class Kind { kSum, kFirstLargest, kAllLargest };

  Kind kind = Kind::kSum;
  cpu::Windows windows;
};

// Nothing for any other node.
[[nodiscard]] std::optional<Pooling> pooling_of(const Graph& graph, const Node& node);

}  // namespace hfta::fused::lanes
