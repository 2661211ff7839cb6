#include <ATen/ops/baddbmm.h>
#include <ATen/ops/linear.h>

#include <algorithm>

#include "fused/backend/folding.h"
#include "fused/backend/rules.h"
#include "fused/capture/node_calls.h"
#include "fused/capture/recurrent.h"
#include "fused/core/random.h"
#include "fused/core/tensors.h"

namespace hfta::fused {
namespace {

Kernel rule_for(const op::Linear& /*linear*/, const FusedGraph& graph, const Node& node) {
  const ValueId x = node.tensor(0), weight = node.tensor(1), bias = node.tensor(2);
  if (!graph.is_per_trial(weight) && (bias == kNoValue || !graph.is_per_trial(bias))) {
    return [=, &node](Frame& frame) {  // The trials are only more rows.
      frame.values[node.results[0]] =
          at::linear(frame.values[x], frame.values[weight], bias == kNoValue ? at::Tensor() : frame.values[bias]);
    };
  }
  const std::vector<int64_t>& shape = graph.values[weight].sizes;
  const std::vector<int64_t> result = with_trials(graph.width(), graph.values[node.results[0]].sizes);
  return [=, &graph, &node, trials = graph.width(), outputs = shape[0], inputs = shape[1]](Frame& frame) {
    const at::Tensor w = graph.for_each_trial(frame, weight);
    const at::Tensor b = bias == kNoValue ? at::Tensor() : graph.for_each_trial(frame, bias);
    at::Tensor y;
    if (graph.is_per_trial(x)) {
      const at::Tensor rows = frame.values[x].reshape({trials, -1, inputs});
      y = b.defined() ? at::baddbmm(b.unsqueeze(1), rows, w.mT()) : rows.bmm(w.mT());
    } else {  // One wide layer, with no copy of the input per trial.
      y = at::linear(frame.values[x].reshape({-1, inputs}), w.reshape({-1, inputs}), b.defined() ? b.flatten() : b);
      y = y.view({-1, trials, outputs}).transpose(0, 1);
    }
    frame.values[node.results[0]] = y.reshape(result);
  };
}

Kernel rule_for(const op::Cast& /*cast*/, const FusedGraph& graph, const Node& node) {
  return [&graph, &node, type = graph.values[node.results[0]].dtype](Frame& frame) {
    frame.values[node.results[0]] = graph.for_each_trial(frame, node.tensor(0)).to(type);
  };
}

// Unbinds as three axes, since the backward pass stacks the parts, and with more axes LibTorch copies them one by one.
Kernel rule_for(const op::Rearrange& rearrange, const FusedGraph& graph, const Node& node) {
  if (!rearrange.unbound_axis) return {};
  const Value& whole = graph.values[node.tensor(0)];
  const int64_t axis = *rearrange.unbound_axis;
  const std::vector<int64_t> three = {-1, whole.sizes[axis], c10::numelements_from_dim(axis + 1, whole.sizes)};
  return [&node, three, sizes = with_trials(graph.width(), graph.values[node.results[0]].sizes)](Frame& frame) {
    const std::vector<at::Tensor> parts = frame.values[node.tensor(0)].reshape(three).unbind(1);
    for (size_t i = 0; i < parts.size(); ++i) frame.values[node.results[i]] = parts[i].view(sizes);
  };
}

// On a CPU, `max` finds the same places many times faster when the axis is short, as that of classes is.
Kernel rule_for(const op::Argmax& argmax, const FusedGraph& /*graph*/, const Node& node) {
  return [&node, argmax](Frame& frame) {
    frame.values[node.results[0]] =
        std::get<1>(frame.values[node.tensor(0)].detach().max(1 + argmax.axis, argmax.keeps_axis));
  };
}

Kernel rule_for(const op::Pointwise& /*pointwise*/, const FusedGraph& graph, const Node& node) {
  return expression_kernel(graph, node);
}

Kernel rule_for(const op::Activation& /*activation*/, const FusedGraph& graph, const Node& node) {
  return expression_kernel(graph, node);
}

Kernel rule_for(const op::Uniform& /*uniform*/, const FusedGraph& graph, const Node& node) {
  return [&node, sizes = graph.values[node.results[0]].sizes](Frame& frame) {
    frame.values[node.results[0]] = uniform_draws(*frame.keys, node.random_site, sizes);
  };
}

Kernel rule_for(const op::Recurrence& recurrence, const FusedGraph& graph, const Node& node) {
  return [&graph, &node, kind = recurrence.kind](Frame& frame) {
    using enum op::Recurrence::Position;
    const auto each = [&](size_t place) {
      return node.tensor(place) == kNoValue ? at::Tensor() : graph.for_each_trial(frame, node.tensor(place));
    };
    const Cell cell{kind, each(kWeight), each(kBias)};
    keep_results(frame, node, recur(cell, each(kInputs), {each(kHidden), each(kCell)}, each(kMask)));
  };
}

template <typename Op>
Kernel rule_for(const Op& /*other*/, const FusedGraph& /*graph*/, const Node& /*node*/) {
  return {};
}

}  // namespace

std::function<at::Tensor(const at::Tensor&, const Frame&)> dropout_of(const FusedGraph& graph, const Node& node,
                                                                      const Backend& backend) {
  return [draw = backend.dropout_draw(graph.numbers(node.arguments[op::Dropout::kRate]), node.random_site),
          sizes = graph.values[node.results[0]].sizes](const at::Tensor& x, const Frame& frame) {
    return x.mul(factors_like(x, [&](const at::TensorOptions& options) {
      return draw(*frame.keys, sizes, options.device(frame.keys->seeds.device())).to(x.device());
    }));
  };
}

Kernel aten_kernel(const FusedGraph& graph, const Node& node, const Backend& backend) {
  if (node.as<op::Dropout>()) {
    return [&node, drop = dropout_of(graph, node, backend)](Frame& frame) {
      frame.values[node.results[0]] = drop(frame.values[node.tensor(op::Dropout::kInput)], frame);
    };
  }
  if (std::ranges::any_of(node.inputs(), [&](ValueId id) { return graph.values[id].count() == 0; })) return {};
  return std::visit([&](const auto& op) { return rule_for(op, graph, node); }, node.op);
}

}  // namespace hfta::fused
