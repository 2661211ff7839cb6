#include <ATen/OpMathType.h>
#include <ATen/ops/addcmul.h>
#include <ATen/ops/var_mean.h>
#include <ATen/ops/zeros_like.h>

#include <numeric>

#include "fused/backend/folding.h"
#include "fused/backend/rules.h"

// LibTorch's norms take one `eps` for all. Trials that differ in it are normalised from the definition, which is
// slower.
namespace hfta::fused {
namespace {

struct Moments {
  at::Tensor mean, variance;
};

// Over `axes`, which are kept with a size of 1. In float32 at least, as LibTorch's norms do.
Moments moments_of(const at::Tensor& x, at::IntArrayRef axes) {
  const auto [variance, mean] = at::var_mean(x.to(at::toOpMathType(x.scalar_type())), axes, /*unbiased=*/false, true);
  return {mean, variance};
}

at::Tensor standardised(const at::Tensor& x, const Moments& moments, const TrialNumbers& eps) {
  return x.sub(moments.mean).mul(moments.variance.add(eps.like(moments.variance)).rsqrt());
}

// Either may be undefined.
at::Tensor scaled_and_shifted(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias) {
  if (!weight.defined()) return bias.defined() ? x.add(bias) : x;
  return bias.defined() ? at::addcmul(bias, x, weight) : x.mul(weight);
}

std::vector<int64_t> axes_from(int64_t first, const at::Tensor& x) {
  std::vector<int64_t> axes(x.dim() - first);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

// A number per channel, shaped to broadcast against x, which is [trials, rows, channels, ...].
at::Tensor per_channel(const FusedGraph& graph, const Frame& frame, ValueId id, const at::Tensor& x) {
  if (id == kNoValue) return {};
  std::vector<int64_t> sizes(x.dim(), 1);
  sizes[0] = x.size(0);
  sizes[2] = x.size(2);
  return graph.for_each_trial(frame, id).reshape(sizes);
}

class BatchNormKernel {
  using enum op::BatchNorm::Position;

 public:
  BatchNormKernel(const FusedGraph& graph, const Node& node)
      : graph_(graph),
        node_(node),
        normalise_(graph, node),
        momentum_(graph.numbers(node.arguments[kMomentum])),
        eps_(graph.numbers(node.arguments[kEps])),
        momentum_varies_(graph.varies(node.arguments[kMomentum])),
        eps_varies_(graph.varies(node.arguments[kEps])) {}

  void operator()(Frame& frame) const {
    const at::Tensor x = graph_.for_each_trial(frame, node_.tensor(kInput));
    frame.values[node_.results[0]] = eps_varies_ ? from_definition(frame, x) : in_one_call(frame, x);
  }

 private:
  [[nodiscard]] bool updates_statistics() const { return !node_.writes.empty(); }

  at::Tensor in_one_call(Frame& frame, const at::Tensor& x) const {
    const auto joined = [&](size_t place) { return end_to_end(graph_, frame, node_.tensor(place)); };
    // Where momenta differ, a momentum of 1 gives the batch's own statistics, and we blend them in.
    const auto statistic = [&](size_t place) {
      if (!updates_statistics()) return joined(place);
      return momentum_varies_ ? at::zeros_like(joined(place)) : joined(place).clone();
    };
    const Moments running{statistic(kMean), statistic(kVariance)};
    const at::Tensor y =
        normalise_({{kInput, trials_into_channels(x)},
                    {kWeight, joined(kWeight)},
                    {kBias, joined(kBias)},
                    {kMean, running.mean},
                    {kVariance, running.variance},
                    {kMomentum, momentum_varies_ ? 1 : graph_.numbers(node_.arguments[kMomentum])[0]}})[0];
    if (updates_statistics()) keep_statistics(frame, running, /*blend=*/momentum_varies_);
    return trials_out_of_channels(y, graph_.width());
  }

  at::Tensor from_definition(Frame& frame, const at::Tensor& x) const {
    const auto channels = [&](size_t place) { return per_channel(graph_, frame, node_.tensor(place), x); };
    std::vector<int64_t> axes = axes_from(2, x);
    axes[0] = 1;
    const Moments moments =
        node_.as<op::BatchNorm>()->from_batch ? moments_of(x, axes) : Moments{channels(kMean), channels(kVariance)};
    if (updates_statistics()) {
      const double count = static_cast<double>(x.numel()) / static_cast<double>(moments.mean.numel());
      const at::Tensor unbiased = moments.variance.detach().mul(count / (count - 1));
      keep_statistics(frame, {moments.mean.detach(), unbiased}, /*blend=*/true);
    }
    return scaled_and_shifted(standardised(x, moments, eps_), channels(kWeight), channels(kBias)).to(x.scalar_type());
  }

  void keep_statistics(Frame& frame, const Moments& moments, bool blend) const {
    for (size_t i = 0; i < node_.writes.size(); ++i) {
      const at::Tensor old = graph_.for_each_trial(frame, node_.tensor(node_.writes[i]));
      const at::Tensor fresh = (node_.writes[i] == kMean ? moments.mean : moments.variance).reshape(old.sizes());
      frame.values[node_.results[1 + i]] = blend ? old.lerp(fresh.to(old.scalar_type()), momentum_.like(old)) : fresh;
    }
  }

  const FusedGraph& graph_;
  const Node& node_;
  OperatorCall normalise_;
  TrialNumbers momentum_, eps_;
  bool momentum_varies_, eps_varies_;
};

}  // namespace

Kernel rule_for(const op::BatchNorm& /*norm*/, const FusedGraph& graph, const Node& node) {
  return BatchNormKernel(graph, node);
}

Kernel rule_for(const op::GroupNorm& norm, const FusedGraph& graph, const Node& node) {
  const ValueId input = node.tensor(op::GroupNorm::kInput), weight = node.tensor(op::GroupNorm::kWeight),
                bias = node.tensor(op::GroupNorm::kBias);
  const int64_t trials = graph.width(), groups = norm.groups;
  if (graph.varies(node)) {
    return [=, &graph, &node, eps = TrialNumbers(graph.numbers(node.arguments[op::GroupNorm::kEps]))](Frame& frame) {
      const at::Tensor x = graph.for_each_trial(frame, input);
      const at::Tensor grouped = x.reshape({trials, x.size(1), groups, -1});
      const at::Tensor y = standardised(grouped, moments_of(grouped, 3), eps).reshape(x.sizes());
      frame.values[node.results[0]] =
          scaled_and_shifted(y, per_channel(graph, frame, weight, x), per_channel(graph, frame, bias, x));
    };
  }
  return [=, &graph, &node, normalise = OperatorCall(graph, node)](Frame& frame) {
    const at::Tensor y = normalise({{op::GroupNorm::kInput, trials_into_channels(graph.for_each_trial(frame, input))},
                                    {op::GroupNorm::kGroups, trials * groups},
                                    {op::GroupNorm::kWeight, end_to_end(graph, frame, weight)},
                                    {op::GroupNorm::kBias, end_to_end(graph, frame, bias)}})[0];
    frame.values[node.results[0]] = trials_out_of_channels(y, trials);
  };
}

Kernel rule_for(const op::LayerNorm& norm, const FusedGraph& graph, const Node& node) {
  const size_t axes = graph.values[node.tensor(op::LayerNorm::kInput)].sizes.size();
  const int64_t normalised = norm.axes;
  return [=, &graph, &node, normalise = OperatorCall(graph, node), eps_varies = graph.varies(node),
          eps = TrialNumbers(graph.numbers(node.arguments[op::LayerNorm::kEps]))](Frame& frame) {
    const at::Tensor x = graph.for_each_trial(frame, node.tensor(op::LayerNorm::kInput));
    const at::Tensor y = eps_varies ? standardised(x, moments_of(x, axes_from(x.dim() - normalised, x)), eps)
                                    : normalise({{op::LayerNorm::kInput, x},
                                                 {op::LayerNorm::kWeight, c10::IValue()},
                                                 {op::LayerNorm::kBias, c10::IValue()}})[0];
    frame.values[node.results[0]] =
        scaled_and_shifted(y, aligned(graph, frame, node.tensor(op::LayerNorm::kWeight), axes),
                           aligned(graph, frame, node.tensor(op::LayerNorm::kBias), axes));
  };
}

}  // namespace hfta::fused
