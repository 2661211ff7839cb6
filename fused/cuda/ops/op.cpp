#include "fused/cuda/ops/op.h"

#include <torch/csrc/autograd/custom_function.h>

#include <algorithm>
#include <limits>

#include "fused/core/tensors.h"

namespace hfta::fused::cuda {
namespace {

// Kernels add a block's worth to an offset before they compare it.
constexpr int64_t kMostNumbers = std::numeric_limits<int>::max() - (1 << 20);

struct Step : torch::CustomClassHolder {
  at::Tensor result;
  Backward backward;
  size_t arguments = 0;
  std::vector<size_t> places;  // Of the arguments that need a gradient.
};

struct Bridge : torch::autograd::Function<Bridge> {
  static at::Tensor forward(torch::autograd::AutogradContext* context, at::TensorList /*inputs*/,
                            const c10::intrusive_ptr<Step>& step) {
    context->saved_data["step"] = c10::IValue::make_capsule(step);
    return step->result.variable_data();  // Not the tensor that the step holds, or each would keep the other alive.
  }

  // NOLINTNEXTLINE(performance-unnecessary-value-param): LibTorch's signature
  static Tensors backward(torch::autograd::AutogradContext* context, Tensors gradients) {
    const auto& step = static_cast<const Step&>(*context->saved_data["step"].toCapsule());
    std::vector<bool> wanted(step.arguments);
    for (size_t i = 0; i < step.places.size(); ++i) wanted[step.places[i]] = context->needs_input_grad(i);
    const Tensors by_place = step.backward(gradients[0], wanted);
    Tensors results;
    for (const size_t place : step.places) results.push_back(by_place[place]);
    results.emplace_back();  // For the argument `step`.
    return results;
  }
};

bool fits_kernels(const FusedGraph& graph, const Node& node) {
  if (node.results.size() != 1 || node.random_site >= 0) return false;
  std::vector<ValueId> ids = node.inputs();
  ids.push_back(node.results[0]);
  return graph.values[ids.back()].dtype == at::kFloat && std::ranges::all_of(ids, [&](ValueId id) {
           const Value& value = graph.values[id];
           return (value.dtype == at::kFloat || value.dtype == at::kLong) && value.count() > 0 &&
                  value.count() * graph.width() < kMostNumbers;
         });
}

template <typename Op>
Kernel rule_for(const Op& /*other*/, const FusedGraph& /*graph*/, const Node& /*node*/, const Pass* /*pass*/) {
  return {};
}

}  // namespace

Kernel kernel_for(const FusedGraph& graph, const Node& node, const Pass* pass) {
  if (!fits_kernels(graph, node)) return {};
  return std::visit([&](const auto& op) { return rule_for(op, graph, node, pass); }, node.op);
}

at::Tensor operand(const FusedGraph& graph, const Frame& frame, const Node& node, size_t place, at::IntArrayRef sizes,
                   int64_t dense) {
  if (node.tensor(place) == kNoValue) return {};
  const at::Tensor all =
      graph.for_each_trial(frame, node.tensor(place)).detach().reshape(with_trials(graph.width(), sizes));
  int64_t reach = 0, wanted_stride = 1;
  for (int64_t axis = all.dim() - 1; axis > 0; --axis) {
    if (axis >= all.dim() - dense && all.size(axis) > 1 && all.stride(axis) != wanted_stride) return all.contiguous();
    wanted_stride *= all.size(axis);
    reach += all.size(axis) * all.stride(axis);
  }
  return reach < kMostNumbers ? all : all.contiguous();
}

void give_result(Frame& frame, const Node& node, const at::Tensor& result, size_t arguments, Backward backward) {
  const auto step = c10::make_intrusive<Step>();
  Tensors inputs;
  for (size_t place = 0; place < arguments && c10::GradMode::is_enabled(); ++place) {
    if (node.tensor(place) == kNoValue || !frame.values[node.tensor(place)].requires_grad()) continue;
    inputs.push_back(frame.values[node.tensor(place)]);
    step->places.push_back(place);
  }
  step->result = result;
  step->backward = std::move(backward);
  step->arguments = arguments;
  frame.values[node.results[0]] = inputs.empty() ? result : Bridge::apply(at::TensorList(inputs), step);
}

}  // namespace hfta::fused::cuda
