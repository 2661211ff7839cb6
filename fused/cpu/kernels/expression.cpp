#include "fused/cpu/kernels/expression.h"

#include <cmath>

#include "fused/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/kernels/expression.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/kernels/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {
namespace {

using Mask = hn::Mask<decltype(kFloats)>;

// Highway's functions are accurate only in a range. This gives the lanes that are `outside` it the C library's answer.
template <typename Exact>
HWY_INLINE Vector mended(Vector quick, Mask inside, Vector a, Vector b, const Exact& exact) {
  if (HWY_LIKELY(hn::AllTrue(kFloats, inside))) return quick;
  HWY_ALIGN float these[kLanes], those[kLanes];
  store(a, these, 0);
  store(b, those, 0);
  for (int64_t lane = 0; lane < kLanes; ++lane) these[lane] = exact(these[lane], those[lane]);
  return hn::IfThenElse(inside, quick, load(these, 0));
}

HWY_INLINE Mask is_usual(Vector x) { return hn::And(hn::Gt(x, all(1e-37F)), hn::Lt(x, all(1e37F))); }
HWY_INLINE Vector truth(Mask mask) { return hn::IfThenElseZero(mask, all(1)); }

// No lane's result depends on the exponents of the others.
HWY_INLINE Vector power(Vector x, Vector exponent) {
  const Mask is_one = hn::Eq(exponent, all(1)), is_two = hn::Eq(exponent, all(2));
  const Mask is_small = hn::Or(hn::Or(is_one, is_two), hn::Eq(exponent, all(3)));
  const Vector product = hn::IfThenElse(is_one, x, hn::IfThenElse(is_two, x * x, x * x * x));
  if (hn::AllTrue(kFloats, is_small)) return product;
  const Vector logarithm = exponent * hn::Log(kFloats, x);
  const Mask inside = hn::Or(is_small, hn::And(is_usual(x), hn::Lt(hn::Abs(logarithm), all(80))));
  return mended(hn::IfThenElse(is_small, product, hn::Exp(kFloats, logarithm)), inside, x, exponent,
                [](float a, float b) { return std::pow(a, b); });
}

template <Term::Kind kKind>
HWY_INLINE Vector value(Vector a, Vector b, Vector c) {
  using enum Term::Kind;
  const Mask is_moderate = hn::Lt(hn::Abs(a), all(10'000));
  switch (kKind) {
    case kAdd:
      return a + b;
    case kSubtract:
      return a - b;
    case kMultiply:
      return a * b;
    case kDivide:
      return a / b;
    case kPower:
      return power(a, b);
    case kLess:
      return truth(hn::Lt(a, b));
    case kLessOrEqual:
      return truth(hn::Le(a, b));
    case kEqual:
      return truth(hn::Eq(a, b));
    case kWhere:
      return hn::IfThenElse(hn::Eq(a, all(0)), c, b);
    case kNegate:
      return hn::Neg(a);
    case kAbs:
      return hn::Abs(a);
    case kSign:
      return truth(hn::Gt(a, all(0))) - truth(hn::Lt(a, all(0)));
    case kFloor:
      return hn::Floor(a);
    case kRound:
      return hn::Round(a);
    case kSqrt:
      return hn::Sqrt(a);
    case kExp:
      return mended(hn::Exp(kFloats, hn::Max(a, all(-200))), hn::Lt(a, all(80)), a, a,
                    [](float x, float) { return std::exp(x); });
    case kExpm1:
      return mended(hn::Expm1(kFloats, hn::Max(a, all(-80))), hn::Lt(a, all(80)), a, a,
                    [](float x, float) { return std::expm1(x); });
    case kLog:
      return mended(hn::Log(kFloats, a), is_usual(a), a, a, [](float x, float) { return std::log(x); });
    case kLog1p:
      return mended(hn::Log1p(kFloats, a), is_usual(a + all(1)), a, a, [](float x, float) { return std::log1p(x); });
    case kSin:
      return mended(hn::Sin(kFloats, a), is_moderate, a, a, [](float x, float) { return std::sin(x); });
    case kCos:
      return mended(hn::Cos(kFloats, a), is_moderate, a, a, [](float x, float) { return std::cos(x); });
    case kTanh:
      return hyperbolic_tangent(a);
    case kSigmoid:
      return sigmoid(a);
    case kNormalCdf:
      return normal_cdf(a, bell(a));
    default:
      return a;
  }
}

template <Term::Kind kKind>
void apply(Register a, Register b, Register c, float* to, int64_t count) {
  for_each_vector(count, [=](int64_t at, const auto& read, const auto& write) HWY_ATTR {
    write(value<kKind>(read(a.data + at * a.step), read(b.data + at * b.step), read(c.data + at * c.step)), to + at);
  });
}

template <size_t... kKinds>
constexpr auto by_kind(std::index_sequence<kKinds...> /*unused*/) {
  return std::array{apply<static_cast<Term::Kind>(kKinds)>...};
}

}  // namespace

void evaluate(std::span<const Instruction> instructions, const Register* registers, int64_t count) {
  static constexpr auto kByKind = by_kind(std::make_index_sequence<Term::kDetach + 1>());
  for (const auto& [kind, to, of] : instructions)
    kByKind[kind](registers[of[0]], registers[of[1]], registers[of[2]], registers[to].data, count);
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

void evaluate(std::span<const Instruction> instructions, const Register* registers, int64_t count) {
  HFTA_WIDEST(evaluate)(instructions, registers, count);
}

}  // namespace hfta::fused::cpu
#endif
