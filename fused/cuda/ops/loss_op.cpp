#include <ATen/core/Reduction.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/sum.h>

#include "fused/core/tensors.h"
#include "fused/cuda/kernels/loss.h"
#include "fused/cuda/ops/op.h"
#include "fused/cuda/runtime/launch.h"

namespace hfta::fused::cuda {

Kernel rule_for(const op::ClassLoss& loss, const FusedGraph& graph, const Node& node, const Pass* pass) {
  using enum op::ClassLoss::Position;
  const Value& shape = graph.values[node.tensor(kInput)];
  if (shape.sizes.size() != 2 || graph.values[node.tensor(kTargets)].dtype != at::kLong ||
      node.tensor(kClassWeights) != kNoValue || !loss.takes_logits || loss.reduction != at::Reduction::Mean) {
    return {};
  }
  // Then the gradient that will reach it is known already, and nothing in the pass waits for its value.
  const bool is_last = graph.outputs[0] == node.results[0] && graph.uses()[node.results[0]] == 1;

  return [=, &graph, &node, smoothing = TrialNumbers(graph.numbers(node.arguments[kSmoothing]))](Frame& frame) {
    const int64_t trials = graph.width(), rows = shape.sizes[0];
    const at::Tensor logits = operand(graph, frame, node, kInput, shape.sizes, 0).contiguous();
    const at::Tensor labels = operand(graph, frame, node, kTargets, {rows}, 1);
    const at::Tensor shares = at::empty({trials, rows}, logits.options());
    const bool has_gradient = c10::GradMode::is_enabled() && frame.values[node.tensor(kInput)].requires_grad();
    const at::Tensor slopes = has_gradient ? at::empty(logits.sizes(), logits.options()) : at::Tensor();
    launch(logits.device(), CrossEntropy{.logits = floats(logits),
                                         .labels = labels.const_data_ptr<int64_t>(),
                                         .labels_stride = labels.stride(0),
                                         .smoothing = floats(smoothing.like(logits)),
                                         .trials = trials,
                                         .rows = rows,
                                         .classes = shape.sizes[1],
                                         .ignored = loss.ignored,
                                         .shares = floats(shares),
                                         .slopes = floats(slopes),
                                         .slope_scales = is_last ? floats(pass->binding.loss_scales) : nullptr});

    at::Tensor losses = at::empty({trials}, logits.options());
    auto add_up = [=]() mutable { at::sum_out(losses, shares, 1); };
    is_last ? pass->side_streams.start(add_up) : add_up();
    give_result(frame, node, losses, 1, [=](const at::Tensor& gradient, const auto& /*wanted*/) {
      return Tensors{is_last ? slopes : slopes.mul(gradient.reshape({-1, 1, 1}))};
    });
  };
}

}  // namespace hfta::fused::cuda
