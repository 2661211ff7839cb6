#include <optional>
#include <utility>

#include "fused/backend/rules.h"
#include "fused/cpu/kernels/activation.h"
#include "fused/cpu/kernels/product.h"
#include "fused/cpu/lanes/dropout_site.h"
#include "fused/cpu/lanes/operators.h"
#include "fused/state/optimizer.h"

namespace hfta::fused::lanes {
namespace {

// An early update takes the weight's gradient in blocks of at most this size, which stay in the cache.
constexpr int64_t kBlockRows = 8;
constexpr int64_t kBlockColumns = 96;
// With a larger batch, the input of such a block would not.
constexpr int64_t kMostRowsForEarlyUpdate = 128;

// A linear layer with what it applies itself: a ReLU just after it, and a dropout just after that.
struct Layer {
  const Node* linear = nullptr;
  const Node* relu = nullptr;
  const Node* dropout = nullptr;
};

std::optional<Layer> layer_ending_at(const Node* last, const Workspace& workspace) {
  Layer layer;
  if (last && kDropout.has(workspace.graph(), *last)) layer.dropout = std::exchange(last, workspace.feeder(*last));
  if (is_relu(last)) layer.relu = std::exchange(last, workspace.feeder(*last));
  if (!last || !kLinear.has(workspace.graph(), *last) || (layer.dropout && !layer.relu)) return std::nullopt;
  layer.linear = last;
  return layer;
}

// The layer whose ReLU made `id`, if the linear layer that uses it applies the backward pass of that ReLU and any
// dropout.
std::optional<Layer> layer_gated_by_user(ValueId id, const Workspace& workspace) {
  const std::optional<Layer> layer = layer_ending_at(workspace.maker(id), workspace);
  const Node* user = workspace.sole_user(id);
  return layer && layer->relu && user && user->op == "aten::linear" && user->tensor(0) == id ? layer : std::nullopt;
}

// y[rows, outputs] = x[rows, inputs] times the transposed weight[outputs, inputs], plus the bias.
class LinearOp : public LaneOp {
 public:
  LinearOp(const Layer& layer, ValueId result, Workspace& workspace)
      : input_(layer.linear->tensor(0)),
        outputs_(workspace.value(layer.linear->tensor(1)).sizes[0]),
        inputs_(workspace.value(layer.linear->tensor(1)).sizes[1]),
        rows_(workspace.value(input_).count() / inputs_),
        shared_(!workspace.graph().is_per_trial(input_)),
        rectify_(layer.relu != nullptr),
        gates_result_(rectify_ && !layer_gated_by_user(result, workspace)),
        x_(shared_ ? nullptr : workspace.vectors(input_)),
        weight_(workspace.vectors(layer.linear->tensor(1))),
        bias_(workspace.vectors(layer.linear->tensor(2))),
        y_(workspace.vectors(result)),
        dy_(workspace.gradient(result)) {
    const Node& linear = *layer.linear;
    workspace.absorb(linear);
    if (layer.dropout) {
      workspace.absorb(*layer.relu);
      dropout_.emplace(workspace.graph(), *layer.dropout);
    }
    if (const std::optional<Layer> before = layer_gated_by_user(input_, workspace)) {
      gates_input_ = true;
      if (before->dropout) input_scales_ = DropoutSite(workspace.graph(), *before->dropout).dropout.scales();
    }
    if (shared_) workspace.need_contiguous(input_);
    dx_ = workspace.gradient_target(input_);
    weight_gradient_ = workspace.gradient_target(linear.tensor(1));
    bias_gradient_ = workspace.gradient_target(linear.tensor(2));
    if (rows_ <= kMostRowsForEarlyUpdate) early_weight_ = workspace.sole_use_of_weight(linear.tensor(1));
  }

  void forward(const Frame& frame) override {
    if (shared_) x_ = frame.values[input_].const_data_ptr<float>();
    cpu::multiply({.rows = outputs_,
                   .columns = rows_,
                   .depth = inputs_,
                   .left = {weight_, inputs_, 1},
                   .right = {x_, inputs_, 1},
                   .right_is_shared = shared_,
                   .out = {y_, 1, outputs_},
                   .bias = bias_,
                   .rectify = rectify_});
    if (dropout_) cpu::drop(dropout_->keyed_by(frame), y_, y_, rows_ * outputs_);
  }

  void backward(const Frame& /*frame*/, Optimizer* optimizer) override {
    if (gates_result_ && dropout_) {
      cpu::drop_and_rectify_backward(dropout_->dropout, y_, dy_, dy_, rows_ * outputs_);
    } else if (gates_result_) {
      cpu::activate_backward({cpu::Activation::Kind::kRelu}, y_, y_, dy_, dy_, rows_ * outputs_);
    }
    if (bias_gradient_) cpu::sum_rows(dy_, rows_, outputs_, bias_gradient_);
    if (dx_) {  // Before the weight changes.
      cpu::multiply({.rows = inputs_,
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
      cpu::multiply(gradient);
    }
  }

 private:
  void update_weight(const cpu::Product& gradient, cpu::Update update) const {
    update.ahead = inputs_;
    cpu::for_each_part(inputs_, kBlockColumns, [&](cpu::Range columns) {
      cpu::for_each_part(outputs_, kBlockRows, [&](cpu::Range rows) {
        cpu::Product block = gradient.part(rows, columns, {0, rows_}, lanes_);
        block.out = {weight_gradient_, columns.count, 1};  // Every block goes to the start.
        cpu::multiply(block);
        const int64_t rows_at_once = columns.count == inputs_ ? rows.count : 1;
        for (int64_t r = 0; r < rows.count; r += rows_at_once) {
          cpu::apply_update(update, (rows.first + r) * inputs_ + columns.first, rows_at_once * columns.count,
                            weight_gradient_ + r * columns.count * lanes_);
        }
      });
    });
  }

  int64_t lanes_ = cpu::lanes();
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

bool is_linear(const FusedGraph& graph, const Node& node) {
  return node.op == "aten::linear" && is_plain_linear(graph, node);
}

std::unique_ptr<LaneOp> make_linear(const Node& last, Workspace& workspace) {
  return std::make_unique<LinearOp>(*layer_ending_at(&last, workspace), last.results[0], workspace);
}

}  // namespace

bool ends_linear_layer(const Node& node, const Workspace& workspace) {
  return layer_ending_at(&node, workspace).has_value();
}

const Family kLinear{is_linear, make_linear};

}  // namespace hfta::fused::lanes
