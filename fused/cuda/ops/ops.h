#pragma once

#include "fused/graph/fused_graph.h"

// Rules that run a node and its backward pass on our CUDA kernels, in float32. They are for the small layers where a
// GPU spends its time on launches, and for convolutions with few channels, which cuDNN runs one trial at a time.
namespace hfta::fused::cuda {

// The node's kernel, or an empty one if there is none for these arguments. It needs Frame::cuda_pass.
[[nodiscard]] Kernel kernel_for(const FusedGraph& graph, const Node& node);

}  // namespace hfta::fused::cuda
