#pragma once

#include "fused/capture/capture.h"
#include "fused/cpu/kernels/vector.h"
#include "fused/graph/fused_graph.h"

namespace hfta::fused {

// What a pack or a single trial costs on our kernels, from shapes alone. These are the functions of Backend.
[[nodiscard]] double time_on_kernels(const FusedGraph& graph, cpu::Simd simd, int64_t trials, bool copies_weights);
[[nodiscard]] int64_t bytes_on_kernels(const Structure::Pass& pass, cpu::Simd simd);
[[nodiscard]] int64_t bytes_on_kernels(const Structure& structure, cpu::Simd simd);

}  // namespace hfta::fused
