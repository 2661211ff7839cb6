#include "fused/cpu/kernels/elementwise.h"

#include <numbers>

#include "fused/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/kernels/activation.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/kernels/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {
namespace {

using Kind = Activation::Kind;

HWY_INLINE Vector relu6(Vector x) { return hn::IfThenElse(hn::Gt(x, all(6)), all(6), where_positive(x, x)); }

HWY_INLINE Vector where_between(float low, Vector x, float high, Vector value) {
  return hn::IfThenZeroElse(hn::Or(hn::Le(x, all(low)), hn::Ge(x, all(high))), value);
}

template <Kind kKind>
HWY_INLINE Vector value(Vector x, Vector slope) {
  switch (kKind) {
    case Kind::kRelu:
      return where_positive(x, x);
    case Kind::kLeakyRelu:
      return hn::IfThenElse(hn::Gt(x, all(0)), x, x * slope);
    case Kind::kElu:
      return hn::IfThenElse(hn::Le(x, all(0)), slope * hn::Expm1(kFloats, hn::Max(x, all(-80))), x);
    case Kind::kGelu:
      return x * normal_cdf(x, bell(x));
    case Kind::kSilu:
      return x * sigmoid(x);
    case Kind::kTanh:
      return hyperbolic_tangent(x);
    case Kind::kSigmoid:
      return sigmoid(x);
    case Kind::kRelu6:
      return relu6(x);
    case Kind::kHardSigmoid:
      return relu6(x + all(3)) * all(1.0F / 6);
    case Kind::kHardSwish:
      return x * (relu6(x + all(3)) * all(1.0F / 6));
  }
}

template <Kind kKind>
HWY_INLINE Vector gradient(Vector x, Vector y, Vector dy, Vector slope) {
  switch (kKind) {
    case Kind::kRelu:
      return where_positive(y, dy);
    case Kind::kLeakyRelu:
      return hn::IfThenElse(hn::Gt(x, all(0)), dy, dy * slope);
    case Kind::kElu:
      return hn::IfThenElse(hn::Le(x, all(0)), dy * slope * hn::Exp(kFloats, x), dy);
    case Kind::kGelu: {
      const Vector height = bell(x);
      const Vector density = height * all(std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>);
      return dy * hn::MulAdd(x, density, normal_cdf(x, height));
    }
    case Kind::kSilu: {
      const Vector gate = sigmoid(x);
      return dy * gate * hn::MulAdd(x, all(1) - gate, all(1));
    }
    case Kind::kTanh:
      return dy * hn::NegMulAdd(y, y, all(1));
    case Kind::kSigmoid:
      return dy * y * (all(1) - y);
    case Kind::kRelu6:
      return where_between(0, x, 6, dy);
    case Kind::kHardSigmoid:
      return where_between(-3, x, 3, dy * all(1.0F / 6));
    case Kind::kHardSwish:
      return hn::IfThenElse(hn::Ge(x, all(3)), dy,
                            where_between(-3, x, 3, dy * hn::MulAdd(x, all(1.0F / 3), all(0.5F))));
  }
}

// The backward pass if there is a dy, and otherwise the forward pass.
template <Kind kKind>
void apply(Vector slope, const float* x, const float* y, const float* dy, float* out, int64_t count) {
  if (dy) {
    for (int64_t i = 0; i < count; ++i) store(gradient<kKind>(load(x, i), load(y, i), load(dy, i), slope), out, i);
  } else {
    for (int64_t i = 0; i < count; ++i) store(value<kKind>(load(x, i), slope), out, i);
  }
}

}  // namespace

void apply_activation(const Activation& activation, const float* x, const float* y, const float* dy, float* out,
                      int64_t count) {
  constexpr std::array kByKind = {apply<Kind::kRelu>,     apply<Kind::kLeakyRelu>, apply<Kind::kElu>,
                                  apply<Kind::kGelu>,     apply<Kind::kSilu>,      apply<Kind::kTanh>,
                                  apply<Kind::kSigmoid>,  apply<Kind::kRelu6>,     apply<Kind::kHardSigmoid>,
                                  apply<Kind::kHardSwish>};
  kByKind[static_cast<size_t>(activation.kind)](load(activation.slope), x, y, dy, out, count);
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

void activate(Simd simd, const Activation& activation, const float* x, float* y, int64_t count) {
  HFTA_DISPATCH(apply_activation)(activation, x, nullptr, nullptr, y, count);
}

void activate_backward(Simd simd, const Activation& activation, const float* x, const float* y, const float* dy,
                       float* dx, int64_t count) {
  HFTA_DISPATCH(apply_activation)(activation, x, y, dy, dx, count);
}

}  // namespace hfta::fused::cpu
#endif
