#include <ATen/core/Reduction.h>

#include <optional>

#include "fused/cpu/kernels/loss.h"
#include "fused/cpu/lanes/operators.h"

namespace hfta::fused::lanes {
namespace {

std::optional<cpu::Distance> distance_of(const Node& node) {
  const auto* loss = node.as<op::ElementLoss>();
  if (!loss || loss->reduction != at::Reduction::Mean || node.inputs().size() > 2) return std::nullopt;
  if (loss->kind == op::ElementLoss::kLogistic) return cpu::Distance::kLogistic;
  if (loss->kind == op::ElementLoss::kSquared) return cpu::Distance::kSquared;
  if (loss->kind == op::ElementLoss::kAbsolute) return cpu::Distance::kAbsolute;
  return std::nullopt;
}

bool is_plain_cross_entropy(const FusedGraph& graph, const Node& node) {
  const auto* loss = node.as<op::ClassLoss>();
  return loss && loss->takes_logits && loss->reduction == at::Reduction::Mean &&
         graph.values[node.tensor(0)].sizes.size() == 2 && node.tensor(op::ClassLoss::kClassWeights) == kNoValue;
}

bool is_loss(const FusedGraph& graph, const Node& node) {
  const auto* loss = node.as<op::ClassLoss>();
  if ((!loss && !distance_of(node)) || graph.is_per_trial(node.tensor(1))) return false;
  const Value &x = graph.values[node.tensor(0)], &targets = graph.values[node.tensor(1)];
  if (!loss) return targets.sizes == x.sizes && targets.dtype == at::kFloat;
  const bool is_sharp = !loss->takes_logits || graph.is_always(node.arguments[op::ClassLoss::kSmoothing], 0);
  return targets.dtype == at::kLong && x.sizes.size() >= 2 && (is_sharp || is_plain_cross_entropy(graph, node));
}

std::span<const int64_t> checked_labels(const at::Tensor& targets, int64_t classes, int64_t ignored) {
  const std::span labels(targets.const_data_ptr<int64_t>(), targets.numel());
  for (const int64_t label : labels) {
    TORCH_CHECK_INDEX(label == ignored || (label >= 0 && label < classes), "the label ", label,
                      " is out of bounds for ", classes, " classes");
  }
  return labels;
}

// A loss finds its slopes in the forward pass. The backward pass scales them.
class LossOp : public LaneOp {
 public:
  LossOp(const Node& node, Workspace& workspace)
      : LaneOp(workspace),
        targets_(node.tensor(1)),
        at_(node, workspace),
        slopes_(at_.dx ? workspace.scratch(at_.count) : nullptr) {
    workspace.need_contiguous(targets_);
  }

  void backward(const Frame& /*frame*/, VectorOptimizer* /*optimizer*/) override {
    if (at_.dx) cpu::scale(simd_, slopes_, at_.dy, at_.dx, at_.count);
  }

 protected:
  ValueId targets_;
  Buffers at_;
  float* slopes_;
};

class CrossEntropyOp : public LossOp {
 public:
  CrossEntropyOp(const Node& node, Workspace& workspace)
      : LossOp(node, workspace),
        loss_{.rows = workspace.value(node.tensor(0)).sizes[0],
              .classes = workspace.value(node.tensor(0)).sizes[1],
              .ignored = node.as<op::ClassLoss>()->ignored,
              .smoothing = per_lane(workspace.graph(), node.arguments[op::ClassLoss::kSmoothing])} {}

  void forward(const Frame& frame) override {
    loss_.labels = checked_labels(frame.values[targets_], loss_.classes, loss_.ignored).data();
    cpu::cross_entropy(simd_, loss_, at_.x, at_.y, slopes_);
  }

 private:
  cpu::CrossEntropy loss_;
};

// Any other loss of labels, on [rows, classes, places]. It reads one number for each, and so needs no kernel for that.
class LikelihoodOp : public LaneOp {
 public:
  LikelihoodOp(const Node& node, Workspace& workspace)
      : LaneOp(workspace),
        loss_(*node.as<op::ClassLoss>()),
        targets_(node.tensor(op::ClassLoss::kTargets)),
        at_(node, workspace),
        classes_(workspace.value(node.tensor(0)).sizes[1]),
        places_(c10::numelements_from_dim(2, workspace.value(node.tensor(0)).sizes)),
        weights_(workspace.vectors(node.tensor(op::ClassLoss::kClassWeights))),
        logarithms_(loss_.takes_logits ? workspace.scratch(at_.count) : nullptr) {
    workspace.need_contiguous(targets_);
  }

  void forward(const Frame& frame) override {
    labels_ = checked_labels(frame.values[targets_], classes_, loss_.ignored);
    for_each_line([&](int64_t at) {
      cpu::softmax(simd_, cpu::Softmax::kLogarithm, classes_, places_, after(at_.x, at), after(logarithms_, at));
    });
    const float* const logarithms = logarithms_ ? logarithms_ : at_.x;
    cpu::PerLane<double> sums{};
    divisors_.fill(loss_.reduction == at::Reduction::Mean ? 0 : 1);
    if (loss_.reduction == at::Reduction::None) clear(at_.y, std::ssize(labels_));
    for_each_label([&](int64_t lane, int64_t own, int64_t picked, float weight) {
      const float loss = -weight * logarithms[picked];
      sums[lane] += loss;
      if (loss_.reduction == at::Reduction::Mean) divisors_[lane] += weight;
      if (loss_.reduction == at::Reduction::None) at_.y[own] = loss;
    });
    for (int64_t lane = 0; lane < simd_.lanes() && loss_.reduction != at::Reduction::None; ++lane)
      at_.y[lane] = static_cast<float>(sums[lane] / divisors_[lane]);
  }

  void backward(const Frame& /*frame*/, VectorOptimizer* /*optimizer*/) override {
    if (!at_.dx) return;
    clear(at_.dx, at_.count);
    for_each_label([&](int64_t lane, int64_t own, int64_t picked, float weight) {
      const float gradient = at_.dy[loss_.reduction == at::Reduction::None ? own : lane];
      at_.dx[picked] = static_cast<float>(-weight * gradient / divisors_[lane]);
    });
    for_each_line([&](int64_t at) {
      float* const dx = after(at_.dx, at);
      cpu::softmax_backward(simd_, cpu::Softmax::kLogarithm, classes_, places_, after(logarithms_, at), dx, dx);
    });
  }

 private:
  [[nodiscard]] int64_t line_of(int64_t index) const { return index / places_ * classes_ * places_ + index % places_; }

  template <typename Visit>
  void for_each_line(const Visit& visit) const {
    for (int64_t index = 0; logarithms_ && index < std::ssize(labels_); ++index) visit(line_of(index));
  }

  // With the places of single floats: that of its own loss, and that of its class in the input.
  template <typename Visit>
  void for_each_label(const Visit& visit) const {
    const int64_t lanes = simd_.lanes();
    for (int64_t index = 0; index < std::ssize(labels_); ++index) {
      const int64_t label = labels_[index];
      for (int64_t lane = 0; lane < lanes && label != loss_.ignored; ++lane) {
        visit(lane, index * lanes + lane, (line_of(index) + label * places_) * lanes + lane,
              weights_ ? weights_[label * lanes + lane] : 1);
      }
    }
  }

  op::ClassLoss loss_;
  ValueId targets_;
  Buffers at_;
  int64_t classes_, places_;
  const float* weights_;
  float* logarithms_;
  std::span<const int64_t> labels_;  // These two are of the pass in progress.
  cpu::PerLane<double> divisors_{};
};

class DistanceOp : public LossOp {
 public:
  DistanceOp(const Node& node, Workspace& workspace) : LossOp(node, workspace), distance_(*distance_of(node)) {}

  void forward(const Frame& frame) override {
    cpu::mean_distance(simd_, distance_, at_.x, frame.values[targets_].const_data_ptr<float>(), at_.count, at_.y,
                       slopes_);
  }

 private:
  cpu::Distance distance_;
};

std::unique_ptr<LaneOp> make_loss(const Node& node, Workspace& workspace) {
  if (distance_of(node)) return make<DistanceOp>(node, workspace);
  return (is_plain_cross_entropy(workspace.graph(), node) ? make<CrossEntropyOp> : make<LikelihoodOp>)(node, workspace);
}

}  // namespace

const Family kLoss{is_loss, make_loss};

}  // namespace hfta::fused::lanes
