#include <ATen/ops/baddbmm.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/where.h>

#include <algorithm>
#include <map>
#include <string_view>

#include "fused/backend/folding.h"
#include "fused/backend/layer_rules.h"
#include "fused/backend/rules.h"
#include "fused/core/random.h"
#include "fused/core/shapes.h"

namespace hfta::fused {
namespace {

Kernel linear(const FusedGraph& graph, const Node& node) {
  if (!is_plain_linear(graph, node)) return {};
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

Kernel dropout(const FusedGraph& graph, const Node& node) {
  if (node.random_site < 0) return {};
  return [&graph, &node, rates = TrialNumbers(graph.numbers(node.arguments[1]))](Frame& frame) {
    const at::Tensor& x = frame.values[node.tensor(0)];
    const at::Tensor on_device = rates.like(at::empty({0}, frame.keys->seeds.options().dtype(at::kDouble)));
    frame.values[node.results[0]] = x.mul(
        dropout_factors(*frame.keys, node.random_site, on_device, graph.values[node.tensor(0)].sizes, x.options()));
  };
}

Kernel cast(const FusedGraph& graph, const Node& node) {
  return [&node, type = graph.values[node.results[0]].dtype](Frame& frame) {
    frame.values[node.results[0]] = frame.values[node.tensor(0)].to(type);
  };
}

// As three axes, since the backward pass stacks the parts, and with more axes LibTorch copies them one by one.
Kernel unbind(const FusedGraph& graph, const Node& node) {
  const Value& whole = graph.values[node.tensor(0)];
  if (whole.count() == 0) return {};
  const int64_t axis = c10::maybe_wrap_dim(std::get<c10::IValue>(node.arguments[1]).toInt(), std::ssize(whole.sizes));
  const std::vector<int64_t> three = {-1, whole.sizes[axis], c10::numelements_from_dim(axis + 1, whole.sizes)};
  return [&node, three, sizes = with_trials(graph.width(), graph.values[node.results[0]].sizes)](Frame& frame) {
    const std::vector<at::Tensor> parts = frame.values[node.tensor(0)].reshape(three).unbind(1);
    for (size_t i = 0; i < parts.size(); ++i) frame.values[node.results[i]] = parts[i].view(sizes);
  };
}

// On a CPU, `max` finds the same places many times faster when the axis is short, as that of classes is.
Kernel argmax(const FusedGraph& graph, const Node& node) {
  const c10::IValue& dim = std::get<c10::IValue>(node.arguments[1]);
  const Value& x = graph.values[node.tensor(0)];
  if (dim.isNone() || x.sizes.empty() || x.count() == 0) return {};
  return [&node, axis = 1 + c10::maybe_wrap_dim(dim.toInt(), std::ssize(x.sizes)),
          keeps = std::get<c10::IValue>(node.arguments[2]).toBool()](Frame& frame) {
    frame.values[node.results[0]] = std::get<1>(frame.values[node.tensor(0)].detach().max(axis, keeps));
  };
}

// For an operator on one tensor whose argument 1 differs between trials, which no batching rule allows.
template <at::Tensor (*kFormula)(const at::Tensor& x, const at::Tensor& number)>
Kernel with_numbers(const FusedGraph& graph, const Node& node) {
  if (!graph.varies(node.arguments[1]) || !at::isFloatingType(graph.values[node.tensor(0)].dtype)) return {};
  for (size_t place = 2; place < node.arguments.size(); ++place) {  // Further factors must be at their default.
    if (std::ranges::any_of(graph.numbers(node.arguments[place]), [](double one) { return one != 1; })) return {};
  }
  return [&graph, &node, numbers = TrialNumbers(graph.numbers(node.arguments[1]))](Frame& frame) {
    const at::Tensor x = graph.for_each_trial(frame, node.tensor(0));
    frame.values[node.results[0]] = kFormula(x, numbers.like(x));
  };
}

at::Tensor add(const at::Tensor& x, const at::Tensor& term) { return x.add(term); }
at::Tensor subtract(const at::Tensor& x, const at::Tensor& term) { return x.sub(term); }
at::Tensor multiply(const at::Tensor& x, const at::Tensor& factor) { return x.mul(factor); }
at::Tensor divide(const at::Tensor& x, const at::Tensor& divisor) { return x.div(divisor); }
at::Tensor leaky_relu(const at::Tensor& x, const at::Tensor& slope) { return at::where(x.gt(0), x, x.mul(slope)); }
at::Tensor elu(const at::Tensor& x, const at::Tensor& alpha) {
  return at::where(x.gt(0), x, x.clamp_max(0).expm1().mul(alpha));
}

}  // namespace

bool is_plain_linear(const Graph& graph, const Node& node) {
  const Value& weight = graph.values[node.tensor(1)];
  if (weight.sizes.size() != 2 || weight.count() == 0 || graph.values[node.tensor(0)].count() == 0) return false;
  return node.tensor(2) == kNoValue || graph.values[node.tensor(2)].sizes == std::vector{weight.sizes[0]};
}

Kernel aten_kernel(const FusedGraph& graph, const Node& node) {
  static const std::map<std::string_view, Kernel (*)(const FusedGraph&, const Node&)> rules = {
      {"aten::linear", linear},
      {"aten::dropout", dropout},
      {"aten::to.dtype", cast},
      {"aten::unbind.int", unbind},
      {"aten::argmax", argmax},
      {"aten::cross_entropy_loss", class_loss_rule},
      {"aten::nll_loss", class_loss_rule},
      {"aten::nll_loss_nd", class_loss_rule},
      {"aten::add.Scalar", with_numbers<add>},
      {"aten::sub.Scalar", with_numbers<subtract>},
      {"aten::mul.Scalar", with_numbers<multiply>},
      {"aten::div.Scalar", with_numbers<divide>},
      {"aten::leaky_relu", with_numbers<leaky_relu>},
      {"aten::elu", with_numbers<elu>},
      {"aten::convolution", convolution_rule},
      {"aten::conv1d", convolution_rule},
      {"aten::conv2d", convolution_rule},
      {"aten::conv3d", convolution_rule},
      {"aten::conv1d.padding", convolution_rule},
      {"aten::conv2d.padding", convolution_rule},
      {"aten::conv3d.padding", convolution_rule},
      {"aten::conv_transpose1d", convolution_rule},
      {"aten::conv_transpose2d.input", convolution_rule},
      {"aten::conv_transpose3d.input", convolution_rule},
      {"aten::max_pool1d", pooling_rule},
      {"aten::max_pool2d", pooling_rule},
      {"aten::max_pool3d", pooling_rule},
      {"aten::max_pool1d_with_indices", pooling_rule},
      {"aten::max_pool2d_with_indices", pooling_rule},
      {"aten::max_pool3d_with_indices", pooling_rule},
      {"aten::avg_pool1d", pooling_rule},
      {"aten::avg_pool2d", pooling_rule},
      {"aten::avg_pool3d", pooling_rule},
      {"aten::adaptive_avg_pool1d", pooling_rule},
      {"aten::adaptive_avg_pool2d", pooling_rule},
      {"aten::adaptive_avg_pool3d", pooling_rule},
      {"aten::adaptive_max_pool1d", pooling_rule},
      {"aten::adaptive_max_pool2d", pooling_rule},
      {"aten::adaptive_max_pool3d", pooling_rule},
      {"aten::batch_norm", batch_norm_rule},
      {"aten::group_norm", group_norm_rule},
      {"aten::layer_norm", layer_norm_rule},
      {"aten::embedding", embedding_rule},
      {"aten::scaled_dot_product_attention", attention_rule},
      {"aten::mse_loss", elementwise_loss_rule},
      {"aten::l1_loss", elementwise_loss_rule},
      {"aten::smooth_l1_loss", elementwise_loss_rule},
      {"aten::huber_loss", elementwise_loss_rule},
      {"aten::binary_cross_entropy_with_logits", elementwise_loss_rule},
  };
  const auto rule = rules.find(node.op);
  return rule == rules.end() ? Kernel() : rule->second(graph, node);
}

}  // namespace hfta::fused
