#include <optional>

#include "fused/cpu/kernels/elementwise.h"
#include "fused/cpu/kernels/product.h"
#include "fused/cpu/lanes/operators.h"
#include "fused/cpu/lanes/vector_optimizer.h"

namespace hfta::fused::lanes {
namespace {

// An early update takes the weight's gradient in blocks of at most this size, which stay in the cache.
constexpr int64_t kBlockRows = 8;
constexpr int64_t kBlockColumns = 96;
// With a larger batch, the input of such a block would not.
constexpr int64_t kMostRowsForEarlyUpdate = 128;

bool is_frozen(const FusedGraph& graph, const Node& layer) {
  return !graph.is_per_trial(layer.tensor(op::Linear::kWeight)) &&
         graph.is_per_trial(layer.tensor(op::Linear::kInput)) &&
         graph.values[layer.tensor(op::Linear::kWeight)].dtype == at::kFloat;
}

// The linear layer whose ReLU made `id`, if the linear layer that uses it applies the backward pass of that epilogue.
const Node* layer_gated_by_user(ValueId id, const Workspace& workspace) {
  const Node *layer = workspace.maker(id), *user = workspace.sole_user(id);
  const bool is_gated = layer && layer->as<op::Linear>() && !layer->epilogue.empty() && user &&
                        user->as<op::Linear>() && user->tensor(op::Linear::kInput) == id &&
                        !is_frozen(workspace.graph(), *layer) && !is_frozen(workspace.graph(), *user);
  return is_gated ? layer : nullptr;
}

std::optional<DropoutSite> dropout_of(const Node& layer, const Workspace& workspace) {
  if (layer.epilogue.empty() || layer.ends_in_relu()) return std::nullopt;
  return DropoutSite(workspace.graph(), layer.epilogue.back());
}

// The backward pass of a ReLU and any dropout, in place.
void undo_epilogue(cpu::Simd simd, const std::optional<DropoutSite>& site, const float* y, float* dy, int64_t count) {
  if (site) return cpu::drop_and_rectify_backward(simd, site->dropout, y, dy, dy, count);
  cpu::activate_backward(simd, {cpu::Activation::Kind::kRelu}, y, y, dy, dy, count);
}

// y[rows, outputs] = x[rows, inputs] times the transposed weight[outputs, inputs], plus the bias.
class LinearOp : public LaneOp {
 public:
  LinearOp(const Node& node, Workspace& workspace)
      : LaneOp(workspace),
        input_(node.tensor(op::Linear::kInput)),
        outputs_(workspace.value(node.tensor(op::Linear::kWeight)).sizes[0]),
        inputs_(workspace.value(node.tensor(op::Linear::kWeight)).sizes[1]),
        rows_(workspace.value(input_).count() / inputs_),
        shared_(!workspace.graph().is_per_trial(input_)),
        rectify_(!node.epilogue.empty()),
        gates_result_(rectify_ && !layer_gated_by_user(node.results[0], workspace)),
        dropout_(dropout_of(node, workspace)),
        x_(shared_ ? nullptr : workspace.vectors(input_)),
        weight_(workspace.vectors(node.tensor(op::Linear::kWeight))),
        bias_(workspace.vectors(node.tensor(op::Linear::kBias))),
        y_(workspace.vectors(node.results[0])),
        dy_(workspace.gradient(node.results[0])) {
    if (const Node* before = layer_gated_by_user(input_, workspace)) {
      gates_input_ = true;
      if (const auto site = dropout_of(*before, workspace)) input_scales_ = site->dropout.scales();
    }
    if (shared_) workspace.need_contiguous(input_);
    dx_ = workspace.gradient_target(input_);
    weight_gradient_ = workspace.gradient_target(node.tensor(op::Linear::kWeight));
    bias_gradient_ = workspace.gradient_target(node.tensor(op::Linear::kBias));
    if (rows_ <= kMostRowsForEarlyUpdate)
      early_weight_ = workspace.sole_use_of_weight(node.tensor(op::Linear::kWeight));
  }

  void forward(const Frame& frame) override {
    if (shared_) x_ = frame.values[input_].const_data_ptr<float>();
    cpu::multiply(simd_, {.rows = outputs_,
                          .columns = rows_,
                          .depth = inputs_,
                          .left = {weight_, inputs_, 1},
                          .right = {x_, inputs_, 1},
                          .right_is_shared = shared_,
                          .out = {y_, 1, outputs_},
                          .bias = bias_,
                          .rectify = rectify_});
    if (dropout_) cpu::drop(simd_, dropout_->keyed_by(frame), y_, y_, rows_ * outputs_);
  }

  void backward(const Frame& /*frame*/, VectorOptimizer* optimizer) override {
    if (gates_result_) undo_epilogue(simd_, dropout_, y_, dy_, rows_ * outputs_);
    if (bias_gradient_) cpu::sum_rows(simd_, dy_, rows_, outputs_, bias_gradient_);
    if (dx_) {  // Before the weight changes.
      cpu::multiply(simd_, {.rows = inputs_,
                            .columns = rows_,
                            .depth = outputs_,
                            .left = {weight_, 1, inputs_},
                            .right = {dy_, outputs_, 1},
                            .out = {dx_, 1, inputs_},
                            .gate = gates_input_ ? x_ : nullptr,
                            .gain = input_scales_ ? &*input_scales_ : nullptr});
    }
    if (!weight_gradient_) return;
    const cpu::Product gradient{.rows = outputs_,
                                .columns = inputs_,
                                .depth = rows_,
                                .left = {dy_, 1, outputs_},
                                .right = {x_, 1, inputs_},
                                .right_is_shared = shared_,
                                .out = {weight_gradient_, inputs_, 1}};
    if (const auto update = optimizer && early_weight_ >= 0 ? optimizer->early_update(early_weight_) : std::nullopt) {
      update_weight(gradient, *update);
    } else {
      cpu::multiply(simd_, gradient);
    }
  }

 private:
  void update_weight(const cpu::Product& gradient, cpu::Update update) const {
    update.ahead = inputs_;
    const cpu::Simd alone = simd_.with(nullptr);
    cpu::share_out(simd_, outputs_, kBlockRows, outputs_ * inputs_ * rows_ * simd_.lanes(), [&](cpu::Range share) {
      float* const room = after(weight_gradient_, share.first * inputs_);  // Every block of this share goes there.
      cpu::for_each_part(inputs_, kBlockColumns, [&](cpu::Range columns) {
        cpu::for_each_part(share.count, kBlockRows, [&](cpu::Range rows) {
          rows.first += share.first;
          cpu::Product block = gradient.part(rows, columns, {0, rows_}, simd_.lanes());
          block.out = {room, columns.count, 1};
          cpu::multiply(alone, block);
          const int64_t rows_at_once = columns.count == inputs_ ? rows.count : 1;
          for (int64_t r = 0; r < rows.count; r += rows_at_once) {
            cpu::apply_update(alone, update, (rows.first + r) * inputs_ + columns.first, rows_at_once * columns.count,
                              after(room, r * columns.count));
          }
        });
      });
    });
  }

  ValueId input_;
  int64_t outputs_;
  int64_t inputs_;
  int64_t rows_;
  bool shared_;
  bool rectify_;
  bool gates_result_;
  bool gates_input_ = false;
  std::optional<DropoutSite> dropout_;
  std::optional<cpu::PerLane<float>> input_scales_;  // Of a dropout that it gates.
  const float* x_;
  const float* weight_;
  const float* bias_;
  float* y_;
  float* dy_;
  float* dx_ = nullptr;
  float* weight_gradient_ = nullptr;
  float* bias_gradient_ = nullptr;
  int64_t early_weight_ = -1;
};

// One whose weight all trials share. It is read where it lies, as single floats.
class FrozenLinearOp : public LaneOp {
 public:
  FrozenLinearOp(const Node& node, Workspace& workspace)
      : LaneOp(workspace),
        at_(node, workspace),
        weight_(node.tensor(op::Linear::kWeight)),
        outputs_(workspace.value(weight_).sizes[0]),
        inputs_(workspace.value(weight_).sizes[1]),
        rows_(at_.count / inputs_),
        rectify_(!node.epilogue.empty()),
        dropout_(dropout_of(node, workspace)),
        bias_(workspace.vectors(node.tensor(op::Linear::kBias))),
        bias_gradient_(workspace.gradient_target(node.tensor(op::Linear::kBias))),
        dy_(workspace.gradient(node.results[0])) {
    workspace.need_contiguous(weight_);
  }

  void forward(const Frame& frame) override {
    const float* const weight = frame.values[weight_].const_data_ptr<float>();
    cpu::multiply(simd_,
                  {rows_, outputs_, inputs_, {at_.x, inputs_, 1}, {weight, inputs_, 1}, true, {at_.y, outputs_, 1}});
    for (int64_t row = 0; bias_ && row < rows_; ++row) cpu::add(simd_, bias_, after(at_.y, row * outputs_), outputs_);
    if (rectify_) cpu::activate(simd_, {cpu::Activation::Kind::kRelu}, at_.y, at_.y, rows_ * outputs_);
    if (dropout_) cpu::drop(simd_, dropout_->keyed_by(frame), at_.y, at_.y, rows_ * outputs_);
  }

  void backward(const Frame& frame, VectorOptimizer* /*optimizer*/) override {
    if (rectify_) undo_epilogue(simd_, dropout_, at_.y, dy_, rows_ * outputs_);
    if (bias_gradient_) cpu::sum_rows(simd_, dy_, rows_, outputs_, bias_gradient_);
    if (!at_.dx) return;
    const float* const weight = frame.values[weight_].const_data_ptr<float>();
    cpu::multiply(simd_,
                  {rows_, inputs_, outputs_, {dy_, outputs_, 1}, {weight, 1, inputs_}, true, {at_.dx, inputs_, 1}});
  }

 private:
  Buffers at_;
  ValueId weight_;
  int64_t outputs_, inputs_, rows_;
  bool rectify_;
  std::optional<DropoutSite> dropout_;
  const float* bias_;
  float* bias_gradient_;
  float* dy_;
};

std::unique_ptr<LaneOp> make_linear(const Node& node, Workspace& workspace) {
  return (is_frozen(workspace.graph(), node) ? make<FrozenLinearOp> : make<LinearOp>)(node, workspace);
}

}  // namespace

const Family kLinear{is<op::Linear>, make_linear};

}  // namespace hfta::fused::lanes
