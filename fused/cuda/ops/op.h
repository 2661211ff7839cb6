#pragma once

#include <functional>
#include <vector>

#include "fused/cuda/ops/pass.h"

// Rules that run a node and its backward pass on our CUDA kernels, in float32. They are for the small layers where a
// GPU spends its time on launches, and for convolutions with few channels, which cuDNN runs one trial at a time.
namespace hfta::fused::cuda {

// The node's kernel, or an empty one if there is none for these arguments. The pass must outlive it.
[[nodiscard]] Kernel kernel_for(const FusedGraph& graph, const Node& node, const Pass* pass);

// Each of these may assume that its node has one result, that this and its floating-point arguments are float32, and
// that none is empty or has 2^31 numbers in all trials together.
[[nodiscard]] Kernel rule_for(const op::Linear& linear, const FusedGraph& graph, const Node& node, const Pass* pass);
[[nodiscard]] Kernel rule_for(const op::Embedding& embedding, const FusedGraph& graph, const Node& node,
                              const Pass* pass);
[[nodiscard]] Kernel rule_for(const op::Convolution& attributes, const FusedGraph& graph, const Node& node,
                              const Pass* pass);
[[nodiscard]] Kernel rule_for(const op::LayerNorm& norm, const FusedGraph& graph, const Node& node, const Pass* pass);
[[nodiscard]] Kernel rule_for(const op::Attention& attributes, const FusedGraph& graph, const Node& node,
                              const Pass* pass);
[[nodiscard]] Kernel rule_for(const op::ClassLoss& loss, const FusedGraph& graph, const Node& node, const Pass* pass);

// The numbers of a node's argument as [width, sizes...], for a kernel to read: the last `dense` axes are contiguous,
// and offsets within a trial fit an int. Undefined if the node has no tensor there. Autograd does not see it.
[[nodiscard]] at::Tensor operand(const FusedGraph& graph, const Frame& frame, const Node& node, size_t place,
                                 at::IntArrayRef sizes, int64_t dense);

// From the gradient of a node's result to those of its first arguments. It may leave out the ones not `wanted`.
using Backward = std::function<Tensors(const at::Tensor& gradient, const std::vector<bool>& wanted)>;

// Makes `result` the node's, with a backward pass for its first `arguments`, of which those that need a gradient are
// per trial.
void give_result(Frame& frame, const Node& node, const at::Tensor& result, size_t arguments, Backward backward);

// Null for an undefined tensor.
[[nodiscard]] inline float* floats(const at::Tensor& tensor) {
  return tensor.defined() ? tensor.data_ptr<float>() : nullptr;
}

}  // namespace hfta::fused::cuda
