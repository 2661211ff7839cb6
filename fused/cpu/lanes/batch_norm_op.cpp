#include "fused/cpu/kernels/batch_norm.h"
#include "fused/cpu/lanes/convolution.h"

namespace hfta::fused::lanes {
namespace {

enum NormPlace : size_t { kNormInput, kNormWeight, kNormBias, kMean, kVariance, kFromBatch, kMomentum, kEps };

bool is_batch_norm(const FusedGraph& /*graph*/, const Node& node) {
  return node.op == "aten::batch_norm" && node.writes.size() != 1;
}

// `last` is the norm or its ReLU.
cpu::BatchNorm batch_norm_of(const Node& last, Workspace& workspace) {
  const Node& node = *before_relu(&last, workspace);
  const std::vector<int64_t>& sizes = workspace.value(node.results[0]).sizes;
  return {.rows = sizes[0],
          .channels = sizes[1],
          .places = c10::numelements_from_dim(2, sizes),
          .from_batch = node.is(kFromBatch, true),
          .rectify = is_relu(&last),
          .statistics = workspace.scratch_of(node, sizes[1] * cpu::kStatisticsPerChannel)};
}

// Only the norm's input is stored. Until the norm has settled, that one's gradient holds the gradient of the result.
class NormalisingInlet : public Inlet {
 public:
  NormalisingInlet(const Node& last, ValueId input, Chunks chunks, Workspace& workspace)
      : norm_(batch_norm_of(last, workspace)),
        per_row_(norm_.channels * norm_.places),
        x_(workspace.vectors(input)),
        dy_(workspace.gradient_target(input)),
        chunk_(workspace.temporary(chunks.most * per_row_)) {}

  const float* values(const Frame& /*frame*/, cpu::Range rows) override {
    cpu::normalise(norm_, rows, after(x_, rows.first * per_row_), chunk_);
    return chunk_;
  }
  float* gradient_room(cpu::Range rows) override { return after(dy_, rows.first * per_row_); }
  void gradient_filled(cpu::Range rows) override {
    cpu::observe_gradient(norm_, rows, after(x_, rows.first * per_row_), gradient_room(rows));
  }

 private:
  cpu::BatchNorm norm_;
  int64_t per_row_;
  const float* x_;
  float* dy_;
  float* chunk_;
};

// Does what its neighbours do not: a convolution before it may hand it chunks, and an inlet after it may apply it.
class BatchNormOp : public LaneOp, Outlet {
 public:
  BatchNormOp(const Node& last, Workspace& workspace)
      : norm_(batch_norm_of(last, workspace)), per_row_(norm_.channels * norm_.places) {
    const Node& node = *before_relu(&last, workspace);
    const ValueId input = node.tensor(kNormInput), result = last.results[0];
    workspace.absorb(node);
    convolution_ = Convolution::absorb(workspace.feeder(node), workspace);
    chunks_ = convolution_ ? convolution_->chunks() : Chunks::of(norm_.rows, 2 * per_row_);
    x_ = workspace.vectors(input);
    if (workspace.is_stored(result)) y_ = workspace.vectors(result);
    settings_ = {.weight = workspace.vectors(node.tensor(kNormWeight)),
                 .bias = workspace.vectors(node.tensor(kNormBias)),
                 .running_mean = workspace.vectors(node.tensor(kMean)),
                 .running_variance = workspace.vectors(node.tensor(kVariance)),
                 .momentum = per_lane(workspace.graph(), node.arguments[kMomentum]),
                 .eps = per_lane(workspace.graph(), node.arguments[kEps])};
    for (size_t i = 0; i < node.writes.size(); ++i) {
      (node.writes[i] == kMean ? settings_.next_mean : settings_.next_variance) =
          workspace.vectors(node.results[1 + i]);
    }

    dy_ = workspace.gradient(y_ ? result : input);
    weight_gradient_ = workspace.gradient_target(node.tensor(kNormWeight));
    bias_gradient_ = workspace.gradient_target(node.tensor(kNormBias));
    if (!workspace.value(input).needs_gradient) return;
    dx_ = convolution_ ? workspace.temporary(chunks_.most * per_row_) : y_ ? workspace.gradient_target(input) : dy_;
  }

  void forward(const Frame& frame) override {
    if (convolution_) {
      convolution_->forward(frame, *this);
    } else {
      chunks_.for_each([&](cpu::Range rows) { filled(rows); });
    }
    cpu::settle(norm_, settings_);
    if (y_) cpu::normalise(norm_, {0, norm_.rows}, x_, y_);
  }

  void backward(const Frame& frame, Optimizer* /*optimizer*/) override {
    if (y_) {
      chunks_.for_each([&](cpu::Range rows) { cpu::observe_gradient(norm_, rows, room(rows), slopes(rows)); });
    }
    cpu::settle_gradient(norm_, weight_gradient_, bias_gradient_);
    if (!dx_) return;
    if (convolution_) {
      convolution_->backward(frame, *this);
    } else {
      cpu::normalise_backward(norm_, {0, norm_.rows}, x_, dy_, dx_);
    }
  }

 private:
  [[nodiscard]] const float* slopes(cpu::Range rows) const { return after(dy_, rows.first * per_row_); }

  float* room(cpu::Range rows) override { return after(x_, rows.first * per_row_); }
  void filled(cpu::Range rows) override { cpu::observe(norm_, rows, room(rows)); }
  const float* gradient(cpu::Range rows) override {
    cpu::normalise_backward(norm_, rows, room(rows), slopes(rows), dx_);
    return dx_;
  }

  cpu::BatchNorm norm_;
  int64_t per_row_;
  cpu::NormSettings settings_;
  std::unique_ptr<Convolution> convolution_;
  Chunks chunks_;
  float* x_ = nullptr;
  float* y_ = nullptr;  // Null if an inlet applies the norm.
  float* dy_ = nullptr;
  float* dx_ = nullptr;  // One chunk, if there is a convolution.
  float* weight_gradient_ = nullptr;
  float* bias_gradient_ = nullptr;
};

}  // namespace

std::unique_ptr<Inlet> make_normalising_inlet(const Node& node, Chunks chunks, Workspace& workspace) {
  const Node* last = workspace.feeder(node);
  const Node* norm = before_relu(last, workspace);
  if (!norm || !is_batch_norm(workspace.graph(), *norm)) return nullptr;
  const ValueId input = norm->tensor(kNormInput);
  const bool owns_gradient = workspace.maker(input) && workspace.sole_user(input) &&
                             workspace.value(input).needs_gradient == workspace.value(node.tensor(0)).needs_gradient;
  if (!owns_gradient || workspace.value(input).sizes[0] != chunks.rows) return nullptr;
  return std::make_unique<NormalisingInlet>(*last, input, chunks, workspace);
}

const Family kBatchNorm{is_batch_norm, make<BatchNormOp>};

}  // namespace hfta::fused::lanes
