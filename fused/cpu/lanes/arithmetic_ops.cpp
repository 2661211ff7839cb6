#include "fused/cpu/lanes/operators.h"
#include "fused/cpu/lanes/workspace.h"

namespace hfta::fused::lanes {
namespace {

constexpr cpu::PerLane<float> kZeros{};

// An argument in the shape of the result. One that broadcasts is copied out to it.
class Operand : OnVectors {
 public:
  // With `passes_gradient`, its gradient is the result's own, and `slopes` is null.
  Operand(const Node& node, size_t place, bool passes_gradient, Workspace& workspace)
      : OnVectors(workspace),
        source_(workspace.vectors(node.tensor(place))),
        count_(workspace.value(node.tensor(place)).count()) {
    const ValueId id = node.tensor(place), result = node.results[0];
    const Value& whole = workspace.value(result);
    const bool broadcasts = count_ != whole.count();
    if (broadcasts) {
      runs_ = copy_runs_of(numbered(workspace.value(id).sizes).expand(whole.sizes), 0, count_);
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
    cpu::gather(simd_, runs_, source_, copy_);
    return copy_;
  }
  // Where its gradient goes, in the shape of the result. It may be null.
  [[nodiscard]] float* slopes() const { return slopes_; }
  // Call once that is filled.
  void finish_gradient(const float* dy) const {
    if (!copy_ || !target_) return;
    clear(target_, count_);
    cpu::gather_backward(simd_, runs_, slopes_ ? slopes_ : dy, target_);
  }

 private:
  const float* source_;
  int64_t count_;
  std::vector<cpu::CopyRun> runs_;
  float* copy_ = nullptr;
  float* target_ = nullptr;
  float* slopes_ = nullptr;
};

// The signed `alpha` of an addition or a subtraction.
cpu::PerLane<float> factor_of_term(const FusedGraph& graph, const Node& node) {
  cpu::PerLane<float> factor = in_every_lane(1);
  const std::vector<double> alphas = graph.numbers(node.arguments[op::Arithmetic::kAlpha]);
  const double sign = node.as<op::Arithmetic>()->kind == op::Arithmetic::kSubtract ? -1 : 1;
  for (size_t lane = 0; lane < alphas.size(); ++lane) {
    factor[lane] = static_cast<float>(sign * alphas[lane]);
  }
  return factor;
}

// y = a x + b, with a number per trial for each.
class AffineOp : public LaneOp {
 public:
  AffineOp(const Node& node, Workspace& workspace) : LaneOp(workspace), at_(node, workspace) {
    using enum op::Arithmetic::Kind;
    const op::Arithmetic::Kind kind = node.as<op::Arithmetic>()->kind;
    if (kind == kNegate) {
      a_.fill(-1);
    } else if (kind == kMultiply || kind == kDivide) {
      a_ = per_lane(workspace.graph(), node.arguments[op::Arithmetic::kOther]);
      if (kind == kDivide) std::ranges::transform(a_, a_.begin(), [](float divisor) { return 1 / divisor; });
    } else {
      std::ranges::transform(per_lane(workspace.graph(), node.arguments[op::Arithmetic::kOther]),
                             factor_of_term(workspace.graph(), node), b_.begin(), std::multiplies());
    }
  }

  void forward(const Frame& /*frame*/) override { cpu::combine(simd_, a_, at_.x, b_, nullptr, at_.y, at_.count); }
  void backward(const Frame& /*frame*/, VectorOptimizer* /*optimizer*/) override {
    if (at_.dx) cpu::combine(simd_, a_, at_.dy, kZeros, nullptr, at_.dx, at_.count);
  }

 private:
  Buffers at_;
  cpu::PerLane<float> a_ = in_every_lane(1);
  cpu::PerLane<float> b_{};
};

class BinaryOp : public LaneOp {
 protected:
  BinaryOp(const Node& node, bool first_passes, bool second_passes, Workspace& workspace)
      : LaneOp(workspace),
        y_(workspace.vectors(node.results[0])),
        dy_(workspace.gradient(node.results[0])),
        count_(workspace.value(node.results[0]).count()),
        first_(node, 0, first_passes, workspace),
        second_(node, 1, second_passes, workspace) {}

  void backward(const Frame& /*frame*/, VectorOptimizer* /*optimizer*/) final {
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
    cpu::combine(simd_, in_every_lane(1), first_.values(), factor_, second_.values(), y_, count_);
  }
  void find_slopes() override {
    if (second_.slopes()) cpu::combine(simd_, factor_, dy_, kZeros, nullptr, second_.slopes(), count_);
  }

  cpu::PerLane<float> factor_;
};

class ProductOp : public BinaryOp {
 public:
  ProductOp(const Node& node, Workspace& workspace) : BinaryOp(node, false, false, workspace) {}

 private:
  void forward(const Frame& /*frame*/) override {
    cpu::multiply_each(simd_, first_.values(), second_.values(), y_, count_);
  }
  void find_slopes() override {
    if (first_.slopes()) cpu::multiply_each(simd_, dy_, second_.values(), first_.slopes(), count_);
    if (second_.slopes()) cpu::multiply_each(simd_, dy_, first_.values(), second_.slopes(), count_);
  }
};

class MaskedFillOp : public BinaryOp {
 public:
  MaskedFillOp(const Node& node, Workspace& workspace)
      : BinaryOp(node, false, false, workspace),
        value_(per_lane(workspace.graph(), node.arguments[op::MaskedFill::kNumber])) {}

 private:
  void forward(const Frame& /*frame*/) override {
    cpu::fill_masked(simd_, first_.values(), second_.values(), true, value_, y_, count_);
  }
  void find_slopes() override {
    if (first_.slopes()) cpu::fill_masked(simd_, dy_, second_.values(), true, kZeros, first_.slopes(), count_);
  }

  cpu::PerLane<float> value_;
};

std::unique_ptr<LaneOp> make_arithmetic(const Node& node, Workspace& workspace) {
  const op::Arithmetic& arithmetic = *node.as<op::Arithmetic>();
  if (!arithmetic.other_is_tensor) return make<AffineOp>(node, workspace);
  return (arithmetic.kind == op::Arithmetic::kMultiply ? make<ProductOp> : make<SumOp>)(node, workspace);
}

}  // namespace

const Family kArithmetic{is<op::Arithmetic>, make_arithmetic};
const Family kMaskedFill{is<op::MaskedFill>, make<MaskedFillOp>};

}  // namespace hfta::fused::lanes
