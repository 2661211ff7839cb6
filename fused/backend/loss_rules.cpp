#include <ATen/core/Reduction.h>
#include <ATen/ops/where.h>

#include <algorithm>

#include "fused/backend/folding.h"
#include "fused/backend/rules.h"
#include "fused/core/tensors.h"

namespace hfta::fused {
namespace {

class ClassLossKernel {
  using enum op::ClassLoss::Position;

 public:
  ClassLossKernel(const op::ClassLoss& loss, const FusedGraph& graph, const Node& node)
      : graph_(graph),
        node_(node),
        loss_(loss),
        smooths_(loss_.takes_logits && std::ranges::max(graph.numbers(node.arguments[kSmoothing])) > 0),
        smoothing_(smooths_ ? graph.numbers(node.arguments[kSmoothing]) : std::vector<double>()) {}

  void operator()(Frame& frame) const {
    at::Tensor logs = graph_.for_each_trial(frame, node_.tensor(kInput));
    if (loss_.takes_logits) logs = logs.log_softmax(class_axis());
    logs = as_rows(logs);
    const at::Tensor weights = aligned(graph_, frame, node_.tensor(kClassWeights), 2);
    const at::Tensor targets = graph_.for_each_trial(frame, node_.tensor(kTargets));
    const Terms terms = targets.is_floating_point() ? for_probabilities(logs, as_rows(targets), weights)
                                                    : for_labels(logs, targets.reshape({graph_.width(), -1}), weights);
    at::Tensor& loss = frame.values[node_.results[0]];
    if (loss_.reduction == at::Reduction::None) {
      loss = terms.logs.neg().reshape(with_trials(graph_.width(), graph_.values[node_.results[0]].sizes));
    } else if (loss_.reduction == at::Reduction::Sum) {
      loss = terms.logs.sum(1).neg();
    } else {
      loss = terms.weights.defined() ? terms.logs.sum(1).neg().div(terms.weights.sum(1)) : terms.logs.mean(1).neg();
    }
  }

 private:
  // Each row's weighted log-likelihood, and what the row counts for in a mean, if not 1. Both are [trials, rows].
  struct Terms {
    at::Tensor logs, weights;
  };

  [[nodiscard]] int64_t class_axis() const { return graph_.values[node_.tensor(kInput)].sizes.size() == 1 ? 1 : 2; }

  // As [trials, rows, classes], where every place of an image or a sequence is a row.
  [[nodiscard]] at::Tensor as_rows(const at::Tensor& x) const {
    return x.dim() == 3 ? x : x.movedim(class_axis(), -1).reshape({graph_.width(), -1, x.size(class_axis())});
  }

  [[nodiscard]] Terms for_labels(at::Tensor logs, const at::Tensor& labels, const at::Tensor& weights) const {
    const at::Tensor skipped = labels.eq(loss_.ignored);
    const at::Tensor places = labels.masked_fill(skipped, 0);
    const auto pick = [&](const at::Tensor& x) { return x.gather(2, places.unsqueeze(2)).squeeze(2); };
    if (weights.defined()) logs = logs.mul(weights);
    at::Tensor each = pick(logs);
    if (smooths_) {
      const at::Tensor share = smoothing_.like(each);
      each = at::where(share.gt(0), each.lerp(logs.mean(2), share), each);  // Not 0 * a masked class's -inf.
    }
    return {each.masked_fill(skipped, 0),
            weights.defined() ? pick(weights.expand_as(logs)).masked_fill(skipped, 0) : skipped.logical_not()};
  }

  [[nodiscard]] Terms for_probabilities(const at::Tensor& logs, at::Tensor wanted, const at::Tensor& weights) const {
    if (smooths_) {
      const at::Tensor share = smoothing_.like(wanted);
      wanted = wanted.sub(wanted.mul(share)).add(share.div(logs.size(2)));
    }
    return {logs.mul(weights.defined() ? wanted.mul(weights) : wanted).sum(2)};
  }

  const FusedGraph& graph_;
  const Node& node_;
  op::ClassLoss loss_;
  bool smooths_;
  TrialNumbers smoothing_;
};

}  // namespace

Kernel rule_for(const op::ClassLoss& loss, const FusedGraph& graph, const Node& node) {
  const at::ScalarType targets = graph.values[node.tensor(1)].dtype;
  if (!(targets == at::kLong || at::isFloatingType(targets))) return {};
  return ClassLossKernel(loss, graph, node);
}

Kernel rule_for(const op::ElementLoss& loss, const FusedGraph& graph, const Node& node) {
  const std::vector<int64_t>& shape = graph.values[node.tensor(0)].sizes;
  if (graph.varies(node) || graph.values[node.tensor(1)].sizes != shape) return {};
  const OperatorCall compare(graph, node);
  const size_t reduction_at = compare.place_of("reduction");
  const int64_t reduction = loss.reduction;
  return [=, &graph, &node, axes = shape.size()](Frame& frame) {
    OperatorCall::Arguments replaced = {{reduction_at, int64_t{at::Reduction::None}}};
    for (size_t place = 0; place < reduction_at; ++place) {  // The input, the target and any weights.
      if (node.tensor(place) != kNoValue) replaced.emplace_back(place, aligned(graph, frame, node.tensor(place), axes));
    }
    at::Tensor losses = compare(replaced)[0];
    if (reduction != at::Reduction::None) {
      losses = losses.reshape({graph.width(), -1});
      losses = reduction == at::Reduction::Mean ? losses.mean(1) : losses.sum(1);
    }
    frame.values[node.results[0]] = losses;
  };
}

}  // namespace hfta::fused
