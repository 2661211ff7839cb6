#pragma once

#include "fused/capture/capture.h"
#include "fused/graph/fused_graph.h"

namespace hfta::fused {

// What a pack on lanes will cost, from shapes alone. These are the functions of Backend.
[[nodiscard]] bool is_faster_on_lanes(const FusedGraph& graph, int64_t trials, bool copies_weights);
[[nodiscard]] int64_t bytes_on_lanes(const Structure& structure, int64_t width);

}  // namespace hfta::fused
