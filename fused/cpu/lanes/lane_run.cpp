#include "fused/cpu/lanes/lane_run.h"

#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <bit>
#include <ranges>

#include "fused/cpu/kernels/vector.h"

namespace hfta::fused {

using torch::autograd::AutogradContext;
using torch::autograd::variable_list;

struct LaneRun::Bridge : torch::autograd::Function<Bridge> {
  static variable_list forward(AutogradContext* context, at::TensorList /*inputs*/, LaneRun* run) {
    context->saved_data["run"] = std::bit_cast<int64_t>(run);
    run->forward(*run->frame_);
    variable_list results;
    variable_list constant;
    for (const ValueId id : run->workspace_.outputs()) {
      results.push_back(run->workspace_.value_tensor(id).variable_data());
      if (!run->workspace_.graph().values[id].needs_gradient) constant.push_back(results.back());
    }
    context->mark_non_differentiable(constant);
    return results;
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): LibTorch's signature
  static variable_list backward(AutogradContext* context, variable_list gradients) {
    auto* run = std::bit_cast<LaneRun*>(context->saved_data["run"].toInt());
    const Workspace& workspace = run->workspace_;
    for (size_t i = 0; i < gradients.size(); ++i) {
      const ValueId id = workspace.outputs()[i];
      if (workspace.graph().values[id].needs_gradient) workspace.gradient_tensor(id).copy_(gradients[i]);
    }
    run->backward(*run->frame_, nullptr);
    variable_list results;
    for (const ValueId id : run->inputs_) results.push_back(workspace.gradient_tensor(id));
    results.emplace_back();  // For the argument `run`.
    return results;
  }
};

LaneRun::LaneRun(const FusedGraph& graph, std::span<const Node* const> nodes, cpu::Simd simd, const Store* store,
                 int64_t phase)
    : simd_(simd), workspace_(graph, nodes, simd, store, phase) {
  for (const Node* node : std::views::reverse(nodes)) {
    workspace_.begin(*node);
    Step step{workspace_.is_absorbed(*node) ? nullptr : make_lane_op(*node, workspace_), graph.needs_gradient(*node)};
    step.transfers = workspace_.finish(*node);
    if (step.op || !step.transfers.empty()) steps_.push_back(std::move(step));
  }
  std::ranges::reverse(steps_);
  inputs_ = workspace_.inputs_with_gradients();
}

void LaneRun::forward(Frame& frame) {
  workspace_.copy_inputs(frame);
  const cpu::FlushDenormals flush;
  for (const Step& step : steps_) {
    if (step.op) step.op->forward(frame);
  }
}

void LaneRun::backward(const Frame& frame, VectorOptimizer* optimizer) {
  const cpu::FlushDenormals flush;
  for (const Step& step : std::views::reverse(steps_)) {
    if (step.op && step.has_backward) step.op->backward(frame, optimizer);
    for (const auto& [from, to, count, adds] : step.transfers) {
      if (adds) {
        cpu::add(simd_, from, to, count);
      } else {
        std::copy_n(from, count * simd_.lanes(), to);
      }
    }
  }
}

void LaneRun::run(Frame& frame) {
  frame_ = &frame;
  variable_list inputs;
  for (const ValueId id : inputs_) inputs.push_back(frame.values[id]);
  const variable_list results = Bridge::apply(at::TensorList(inputs), this);
  for (size_t i = 0; i < results.size(); ++i) frame.values[workspace_.outputs()[i]] = results[i];
}

void LaneRun::train(Frame& frame, VectorOptimizer* optimizer) {
  const c10::NoGradGuard no_grad;
  forward(frame);
  for (const ValueId id : workspace_.outputs()) frame.values[id] = workspace_.value_tensor(id);
  std::fill_n(workspace_.gradient(workspace_.graph().outputs[0]), simd_.lanes(), 1.0F);
  backward(frame, optimizer);
}

}  // namespace hfta::fused
