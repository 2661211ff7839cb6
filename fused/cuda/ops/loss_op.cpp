#include <ATen/core/Reduction.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/sum.h>

#include "fused/backend/folding.h"
#include "fused/cuda/kernels/loss.h"
#include "fused/cuda/launch.h"
#include "fused/cuda/ops/op.h"

namespace hfta::fused::cuda {

Kernel cross_entropy_op(const FusedGraph& graph, const Node& node) {
  enum Place : size_t { kLogits, kLabels, kClassWeights, kReduction, kIgnored, kSmoothing };
  const Value& shape = graph.values[node.tensor(kLogits)];
  if (shape.sizes.size() != 2 || graph.values[node.tensor(kLabels)].dtype != at::kLong ||
      node.tensor(kClassWeights) != kNoValue || !node.is(kReduction, at::Reduction::Mean)) {
    return {};
  }
  // Then the gradient that will reach it is known already, and nothing in the pass waits for its value.
  const bool is_last = graph.outputs[0] == node.results[0] && graph.uses()[node.results[0]] == 1;

  return [=, &graph, &node, smoothing = TrialNumbers(graph.numbers(node.arguments[kSmoothing]))](Frame& frame) {
    const int64_t trials = graph.width(), rows = shape.sizes[0];
    const at::Tensor logits = readable(graph, frame, node, kLogits, shape.sizes, 0).contiguous();
    const at::Tensor labels = readable(graph, frame, node, kLabels, {rows}, 1);
    const at::Tensor shares = at::empty({trials, rows}, logits.options());
    const bool has_gradient = c10::GradMode::is_enabled() && frame.values[node.tensor(kLogits)].requires_grad();
    const at::Tensor slopes = has_gradient ? at::empty(logits.sizes(), logits.options()) : at::Tensor();
    launch(logits.device(), CrossEntropy{.logits = floats(logits),
                                         .labels = labels.const_data_ptr<int64_t>(),
                                         .labels_stride = labels.stride(0),
                                         .smoothing = floats(smoothing.like(logits)),
                                         .trials = trials,
                                         .rows = rows,
                                         .classes = shape.sizes[1],
                                         .ignored = std::get<c10::IValue>(node.arguments[kIgnored]).toInt(),
                                         .shares = floats(shares),
                                         .slopes = floats(slopes),
                                         .slope_scales = is_last ? floats(frame.cuda_pass->loss_scales()) : nullptr});

    at::Tensor losses = at::empty({trials}, logits.options());
    auto add_up = [=]() mutable { at::sum_out(losses, shares, 1); };
    is_last ? frame.cuda_pass->beside(add_up) : add_up();
    give_result(frame, node, losses, 1, [=](const at::Tensor& gradient, const auto& /*wanted*/) {
      return Tensors{is_last ? slopes : slopes.mul(gradient.reshape({-1, 1, 1}))};
    });
  };
}

}  // namespace hfta::fused::cuda
