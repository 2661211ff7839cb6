#include <map>
#include <optional>

#include "fused/cpu/kernels/elementwise.h"
#include "fused/cpu/lanes/operators.h"

namespace hfta::fused::lanes {
namespace {

std::optional<cpu::Activation> activation_of(const FusedGraph& graph, const Node& node) {
  using Op = op::Activation;
  using Kind = cpu::Activation::Kind;
  static const std::map<Op::Kind, Kind> kinds = {{Op::kRelu, Kind::kRelu},
                                                 {Op::kLeakyRelu, Kind::kLeakyRelu},
                                                 {Op::kElu, Kind::kElu},
                                                 {Op::kGelu, Kind::kGelu},
                                                 {Op::kSilu, Kind::kSilu},
                                                 {Op::kTanh, Kind::kTanh},
                                                 {Op::kSigmoid, Kind::kSigmoid},
                                                 {Op::kRelu6, Kind::kRelu6},
                                                 {Op::kHardTanh, Kind::kRelu6},
                                                 {Op::kHardSigmoid, Kind::kHardSigmoid},
                                                 {Op::kHardSwish, Kind::kHardSwish}};
  if (!node.as<Op>()) return std::nullopt;
  const Op::Kind kind = node.as<Op>()->kind;
  const auto is_always = [&](size_t position, double number) {
    return graph.is_always(node.arguments[position], number);
  };
  if (kind == Op::kElu && !(is_always(Op::kScale, 1) && is_always(Op::kInputScale, 1))) return std::nullopt;
  if (kind == Op::kHardTanh && !(is_always(Op::kLow, 0) && is_always(Op::kHigh, 6))) return std::nullopt;
  cpu::Activation activation{kinds.at(kind)};
  if (kind == Op::kLeakyRelu || kind == Op::kElu) activation.slope = per_lane(graph, node.arguments[Op::kSlope]);
  return activation;
}

class ActivationOp : public LaneOp {
 public:
  ActivationOp(const Node& node, Workspace& workspace)
      : LaneOp(workspace), activation_(*activation_of(workspace.graph(), node)), at_(node, workspace) {}

  void forward(const Frame& /*frame*/) override { cpu::activate(simd_, activation_, at_.x, at_.y, at_.count); }
  void backward(const Frame& /*frame*/, VectorOptimizer* /*optimizer*/) override {
    if (at_.dx) cpu::activate_backward(simd_, activation_, at_.x, at_.y, at_.dy, at_.dx, at_.count);
  }

 private:
  cpu::Activation activation_;
  Buffers at_;
};

// The backward pass draws the mask again, which costs less than storing it. After a ReLU it needs none.
class DropoutOp : public LaneOp {
 public:
  DropoutOp(const Node& node, Workspace& workspace)
      : LaneOp(workspace),
        site_(workspace.graph(), node),
        follows_relu_(workspace.maker(node.tensor(0)) && workspace.maker(node.tensor(0))->ends_in_relu()),
        at_(node, workspace) {}

  void forward(const Frame& frame) override { cpu::drop(simd_, site_.keyed_by(frame), at_.x, at_.y, at_.count); }
  void backward(const Frame& /*frame*/, VectorOptimizer* /*optimizer*/) override {
    if (!at_.dx) return;
    if (follows_relu_) return cpu::drop_and_rectify_backward(simd_, site_.dropout, at_.y, at_.dy, at_.dx, at_.count);
    cpu::drop(simd_, site_.dropout, at_.dy, at_.dx, at_.count);
  }

 private:
  DropoutSite site_;
  bool follows_relu_;
  Buffers at_;
};

bool is_activation(const FusedGraph& graph, const Node& node) { return activation_of(graph, node).has_value(); }

}  // namespace

const Family kActivation{is_activation, make<ActivationOp>};
const Family kDropout{is<op::Dropout>, make<DropoutOp>};

}  // namespace hfta::fused::lanes
