#pragma once

#include <functional>
#include <vector>

#include "fused/cpu/kernels/elementwise.h"
#include "fused/graph/fused_graph.h"

// Operators that only pick and arrange elements. We learn what one does by running it on the elements' indices.
namespace hfta::fused {

// The numbers from `first` up, in this shape.
[[nodiscard]] at::Tensor numbered(at::IntArrayRef sizes, int64_t first = 0);
// The results of a Reshape or a Rearrange, given its inputs' indices.
[[nodiscard]] std::vector<at::Tensor> rearranged(const FusedGraph& graph, const Node& node,
                                                 const std::function<at::Tensor(ValueId)>& indices_of);
// The copies that fill a tensor with these indices from a source whose own are the `count` from `first` up.
[[nodiscard]] std::vector<cpu::CopyRun> copy_runs_of(const at::Tensor& indices, int64_t first, int64_t count);

}  // namespace hfta::fused
