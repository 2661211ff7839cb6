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

bool is_loss(const FusedGraph& graph, const Node& node) {
  const auto* loss = node.as<op::ClassLoss>();
  if ((!loss && !distance_of(node)) || graph.is_per_trial(node.tensor(1))) return false;
  const Value &x = graph.values[node.tensor(0)], &targets = graph.values[node.tensor(1)];
  if (!loss) return targets.sizes == x.sizes && targets.dtype == at::kFloat;
  return loss->takes_logits && loss->reduction == at::Reduction::Mean && x.sizes.size() == 2 &&
         targets.dtype == at::kLong && node.tensor(op::ClassLoss::kClassWeights) == kNoValue;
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
    loss_.labels = frame.values[targets_].const_data_ptr<int64_t>();
    for (const int64_t label : std::span(loss_.labels, loss_.rows)) {
      TORCH_CHECK_INDEX(label == loss_.ignored || (label >= 0 && label < loss_.classes), "the label ", label,
                        " is out of bounds for ", loss_.classes, " classes");
    }
    cpu::cross_entropy(simd_, loss_, at_.x, at_.y, slopes_);
  }

 private:
  cpu::CrossEntropy loss_;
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
  return (distance_of(node) ? make<DistanceOp> : make<CrossEntropyOp>)(node, workspace);
}

}  // namespace

const Family kLoss{is_loss, make_loss};

}  // namespace hfta::fused::lanes
