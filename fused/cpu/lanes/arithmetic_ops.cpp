#include <set>
#include <string_view>

#include "fused/cpu/lanes/operators.h"
#include "fused/cpu/lanes/views.h"
#include "fused/graph/schemas.h"

namespace hfta::fused::lanes {
namespace {

constexpr cpu::PerLane<float> kZeros{};

// An argument in the shape of the result. One that broadcasts is copied out to it.
class Operand {
 public:
  // With `passes_gradient`, its gradient is the result's own, and `slopes` is null.
  Operand(const Node& node, size_t place, bool passes_gradient, Workspace& workspace)
      : source_(workspace.vectors(node.tensor(place))), count_(workspace.value(node.tensor(place)).count()) {
    const ValueId id = node.tensor(place), result = node.results[0];
    const Value& whole = workspace.value(result);
    const bool broadcasts = count_ != whole.count();
    if (broadcasts) {
      stretches_ = stretches_of(numbered(workspace.value(id).sizes).expand(whole.sizes), 0, count_);
      copy_ = workspace.temporary(whole.count());
    }
    if (passes_gradient && !broadcasts) {
      workspace.pass_gradient(result, id);
      return;
    }
    target_ = workspace.gradient_target(id);
    if (!target_ || passes_gradient) return;
    slopes_ = broadcasts ? workspace.temporary(whole.count()) : target_;
  }

  [[nodiscard]] const float* values() const {
    if (!copy_) return source_;
    cpu::gather(stretches_, source_, copy_);
    return copy_;
  }
  // Where its gradient goes, in the shape of the result. It may be null.
  [[nodiscard]] float* slopes() const { return slopes_; }
  // Call once that is filled.
  void finish_gradient(const float* dy) const {
    if (!copy_ || !target_) return;
    clear(target_, count_);
    cpu::gather_backward(stretches_, slopes_ ? slopes_ : dy, target_);
  }

 private:
  const float* source_;
  int64_t count_;
  std::vector<cpu::Stretch> stretches_;
  float* copy_ = nullptr;
  float* target_ = nullptr;
  float* slopes_ = nullptr;
};

bool is_arithmetic(const FusedGraph& /*graph*/, const Node& node) {
  static const std::set<std::string_view> ops = {"aten::add.Tensor", "aten::sub.Tensor", "aten::mul.Tensor",
                                                 "aten::add.Scalar", "aten::sub.Scalar", "aten::mul.Scalar",
                                                 "aten::div.Scalar", "aten::neg"};
  return ops.contains(node.op);
}

// The signed `alpha` of an addition or a subtraction.
cpu::PerLane<float> factor_of_term(const FusedGraph& graph, const Node& node) {
  cpu::PerLane<float> factor = in_every_lane(1);
  const std::vector<double> alphas = graph.numbers(node.arguments[2]);
  for (size_t lane = 0; lane < alphas.size(); ++lane) {
    factor[lane] = static_cast<float>(base_name(node.op) == "sub" ? -alphas[lane] : alphas[lane]);
  }
  return factor;
}

// y = a x + b, with a number per trial for each.
class AffineOp : public LaneOp {
 public:
  AffineOp(const Node& node, Workspace& workspace) : at_(node, workspace) {
    const std::string_view name = base_name(node.op);
    if (name == "neg") {
      a_.fill(-1);
    } else if (name == "mul" || name == "div") {
      a_ = per_lane(workspace.graph(), node.arguments[1]);
      if (name == "div") std::ranges::transform(a_, a_.begin(), [](float divisor) { return 1 / divisor; });
    } else {
      std::ranges::transform(per_lane(workspace.graph(), node.arguments[1]), factor_of_term(workspace.graph(), node),
                             b_.begin(), std::multiplies());
    }
  }

  void forward(const Frame& /*frame*/) override { cpu::combine(a_, at_.x, b_, nullptr, at_.y, at_.count); }
  void backward(const Frame& /*frame*/, Optimizer* /*optimizer*/) override {
    if (at_.dx) cpu::combine(a_, at_.dy, kZeros, nullptr, at_.dx, at_.count);
  }

 private:
  Buffers at_;
  cpu::PerLane<float> a_ = in_every_lane(1);
  cpu::PerLane<float> b_{};
};

class BinaryOp : public LaneOp {
 protected:
  BinaryOp(const Node& node, bool first_passes, bool second_passes, Workspace& workspace)
      : y_(workspace.vectors(node.results[0])),
        dy_(workspace.gradient(node.results[0])),
        count_(workspace.value(node.results[0]).count()),
        first_(node, 0, first_passes, workspace),
        second_(node, 1, second_passes, workspace) {}

  void backward(const Frame& /*frame*/, Optimizer* /*optimizer*/) final {
    find_slopes();
    first_.finish_gradient(dy_);
    second_.finish_gradient(dy_);
  }
  virtual void find_slopes() = 0;

  float* y_;
  const float* dy_;
  int64_t count_;
  Operand first_, second_;
};

class SumOp : public BinaryOp {
 public:
  SumOp(const Node& node, Workspace& workspace)
      : BinaryOp(node, true, factor_of_term(workspace.graph(), node) == in_every_lane(1), workspace),
        factor_(factor_of_term(workspace.graph(), node)) {}

 private:
  void forward(const Frame& /*frame*/) override {
    cpu::combine(in_every_lane(1), first_.values(), factor_, second_.values(), y_, count_);
  }
  void find_slopes() override {
    if (second_.slopes()) cpu::combine(factor_, dy_, kZeros, nullptr, second_.slopes(), count_);
  }

  cpu::PerLane<float> factor_;
};

class ProductOp : public BinaryOp {
 public:
  ProductOp(const Node& node, Workspace& workspace) : BinaryOp(node, false, false, workspace) {}

 private:
  void forward(const Frame& /*frame*/) override { cpu::multiply_each(first_.values(), second_.values(), y_, count_); }
  void find_slopes() override {
    if (first_.slopes()) cpu::multiply_each(dy_, second_.values(), first_.slopes(), count_);
    if (second_.slopes()) cpu::multiply_each(dy_, first_.values(), second_.slopes(), count_);
  }
};

class MaskedFillOp : public BinaryOp {
 public:
  MaskedFillOp(const Node& node, Workspace& workspace)
      : BinaryOp(node, false, false, workspace), value_(per_lane(workspace.graph(), node.arguments[2])) {}

 private:
  void forward(const Frame& /*frame*/) override {
    cpu::fill_masked(first_.values(), second_.values(), true, value_, y_, count_);
  }
  void find_slopes() override {
    if (first_.slopes()) cpu::fill_masked(dy_, second_.values(), true, kZeros, first_.slopes(), count_);
  }

  cpu::PerLane<float> value_;
};

std::unique_ptr<LaneOp> make_arithmetic(const Node& node, Workspace& workspace) {
  if (!node.op.ends_with(".Tensor")) return make<AffineOp>(node, workspace);
  return (node.op == "aten::mul.Tensor" ? make<ProductOp> : make<SumOp>)(node, workspace);
}

bool is_masked_fill(const FusedGraph& /*graph*/, const Node& node) { return node.op == "aten::masked_fill.Scalar"; }

}  // namespace

const Family kArithmetic{is_arithmetic, make_arithmetic};
const Family kMaskedFill{is_masked_fill, make<MaskedFillOp>};

}  // namespace hfta::fused::lanes
