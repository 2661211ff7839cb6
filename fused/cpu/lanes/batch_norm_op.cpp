#include "fused/cpu/kernels/norm.h"
#include "fused/cpu/lanes/convolution.h"

namespace hfta::fused::lanes {
namespace {

using Norm = op::BatchNorm;

cpu::BatchNorm batch_norm_of(const Node& node, Workspace& workspace) {
  const std::vector<int64_t>& sizes = workspace.value(node.results[0]).sizes;
  return {.rows = sizes[0],
          .channels = sizes[1],
          .places = c10::numelements_from_dim(2, sizes),
          .from_batch = node.as<Norm>()->from_batch,
          .rectify = node.ends_in_relu(),
          .statistics = workspace.scratch_of(node, sizes[1] * cpu::kStatisticsPerChannel)};
}

// Only the norm's input is stored. Until the norm has finalised, that one's gradient holds the gradient of the result.
class NormalisingSource : public ChunkSource, OnVectors {
 public:
  NormalisingSource(const Node& node, ValueId input, Chunks chunks, Workspace& workspace)
      : OnVectors(workspace),
        norm_(batch_norm_of(node, workspace)),
        per_row_(norm_.channels * norm_.places),
        x_(workspace.vectors(input)),
        dy_(workspace.gradient_target(input)),
        chunk_(workspace.temporary(chunks.most * per_row_)) {}

  const float* values(const Frame& /*frame*/, cpu::Range rows) override {
    cpu::normalise(simd_, norm_, rows, after(x_, rows.first * per_row_), chunk_);
    return chunk_;
  }
  float* gradient_room(cpu::Range rows) override { return after(dy_, rows.first * per_row_); }
  void gradient_filled(cpu::Range rows) override {
    cpu::observe_gradient(simd_, norm_, rows, after(x_, rows.first * per_row_), gradient_room(rows));
  }

 private:
  cpu::BatchNorm norm_;
  int64_t per_row_;
  const float* x_;
  float* dy_;
  float* chunk_;
};

// It may take its input chunk by chunk from the convolution before it. If the next operator applies the norm itself,
// through a NormalisingSource, this one only finds the statistics.
class BatchNormOp : public LaneOp, ChunkSink {
 public:
  BatchNormOp(const Node& node, Workspace& workspace)
      : LaneOp(workspace), norm_(batch_norm_of(node, workspace)), per_row_(norm_.channels * norm_.places) {
    const ValueId input = node.tensor(Norm::kInput), result = node.results[0];
    convolution_ = Convolution::absorb(workspace.producer(node), /*takes_relu=*/false, workspace);
    chunks_ = convolution_ ? convolution_->chunks() : Chunks::of(simd_, norm_.rows, 2 * per_row_);
    x_ = workspace.vectors(input);
    if (workspace.is_stored(result)) y_ = workspace.vectors(result);
    settings_ = {.weight = workspace.vectors(node.tensor(Norm::kWeight)),
                 .bias = workspace.vectors(node.tensor(Norm::kBias)),
                 .running_mean = workspace.vectors(node.tensor(Norm::kMean)),
                 .running_variance = workspace.vectors(node.tensor(Norm::kVariance)),
                 .momentum = per_lane(workspace.graph(), node.arguments[Norm::kMomentum]),
                 .eps = per_lane(workspace.graph(), node.arguments[Norm::kEps])};
    for (size_t i = 0; i < node.writes.size(); ++i) {
      (node.writes[i] == Norm::kMean ? settings_.next_mean : settings_.next_variance) =
          workspace.vectors(node.results[1 + i]);
    }

    dy_ = workspace.gradient(y_ ? result : input);
    weight_gradient_ = workspace.gradient_target(node.tensor(Norm::kWeight));
    bias_gradient_ = workspace.gradient_target(node.tensor(Norm::kBias));
    if (!workspace.value(input).needs_gradient) return;
    dx_ = convolution_ ? workspace.temporary(chunks_.most * per_row_) : y_ ? workspace.gradient_target(input) : dy_;
  }

  void forward(const Frame& frame) override {
    if (convolution_) {
      convolution_->forward(frame, *this);
    } else {
      chunks_.for_each([&](cpu::Range rows) { filled(rows); });
    }
    cpu::finalise(simd_, norm_, settings_);
    if (y_) cpu::normalise(simd_, norm_, {0, norm_.rows}, x_, y_);
  }

  void backward(const Frame& frame, VectorOptimizer* /*optimizer*/) override {
    if (y_) {
      chunks_.for_each([&](cpu::Range rows) { cpu::observe_gradient(simd_, norm_, rows, room(rows), slopes(rows)); });
    }
    cpu::finalise_gradient(simd_, norm_, weight_gradient_, bias_gradient_);
    if (!dx_) return;
    if (convolution_) {
      convolution_->backward(frame, *this);
    } else {
      cpu::normalise_backward(simd_, norm_, {0, norm_.rows}, x_, dy_, dx_);
    }
  }

 private:
  [[nodiscard]] const float* slopes(cpu::Range rows) const { return after(dy_, rows.first * per_row_); }

  float* room(cpu::Range rows) override { return after(x_, rows.first * per_row_); }
  void filled(cpu::Range rows) override { cpu::observe(simd_, norm_, rows, room(rows)); }
  const float* gradient(cpu::Range rows) override {
    cpu::normalise_backward(simd_, norm_, rows, room(rows), slopes(rows), dx_);
    return dx_;
  }

  cpu::BatchNorm norm_;
  int64_t per_row_;
  cpu::NormSettings settings_;
  std::unique_ptr<Convolution> convolution_;
  Chunks chunks_;
  float* x_ = nullptr;
  float* y_ = nullptr;  // Null if a source applies the norm.
  float* dy_ = nullptr;
  float* dx_ = nullptr;  // One chunk, if there is a convolution.
  float* weight_gradient_ = nullptr;
  float* bias_gradient_ = nullptr;
};

}  // namespace

std::unique_ptr<ChunkSource> make_normalising_source(const Node& node, Chunks chunks, Workspace& workspace) {
  const Node* norm = workspace.producer(node);
  if (!norm || !norm->as<Norm>()) return nullptr;
  const ValueId input = norm->tensor(Norm::kInput);
  const bool owns_gradient = workspace.maker(input) && workspace.sole_user(input) &&
                             workspace.value(input).needs_gradient == workspace.value(node.tensor(0)).needs_gradient;
  if (!owns_gradient || workspace.value(input).sizes[0] != chunks.rows) return nullptr;
  return std::make_unique<NormalisingSource>(*norm, input, chunks, workspace);
}

const Family kBatchNorm{is<op::BatchNorm>, make<BatchNormOp>};

}  // namespace hfta::fused::lanes
