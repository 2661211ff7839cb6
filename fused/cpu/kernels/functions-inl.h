// Functions of a vector that several kernel files use. It has Highway's toggling guard, as vector-inl.h has.
#if defined(HFTA_FUSED_CPU_FUNCTIONS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef HFTA_FUSED_CPU_FUNCTIONS_INL_H_
#undef HFTA_FUSED_CPU_FUNCTIONS_INL_H_
#else
#define HFTA_FUSED_CPU_FUNCTIONS_INL_H_
#endif

#include <hwy/contrib/math/math-inl.h>

#include <numbers>

#include "fused/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {

// e^x for x up to 0, to a part in five million, in half the instructions of Highway's. A NaN stays one.
HWY_INLINE Vector decay(Vector x) {
  constexpr float kRounder = 0x1.8p23F + 127;  // A sum with it has the whole part, as an exponent, in its last bits.
  const Vector shifted = hn::MulAdd(x, all(std::numbers::log2e_v<float>), all(kRounder)),
               whole = shifted - all(kRounder);
  const Vector rest =
      hn::MulAdd(whole, all(2.12194440e-4F), hn::NegMulAdd(whole, all(0.693359375F), x));  // By two parts of ln 2.
  Vector sum = all(1.0F / 720);
  sum = hn::MulAdd(sum, rest, all(1.0F / 120));
  sum = hn::MulAdd(sum, rest, all(1.0F / 24));
  sum = hn::MulAdd(sum, rest, all(1.0F / 6));
  sum = hn::MulAdd(sum, rest, all(0.5F));
  sum = hn::MulAdd(sum, rest, all(1.0F));
  sum = hn::MulAdd(sum, rest, all(1.0F));
  const Vector power =
      hn::BitCast(kFloats, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToSigned<decltype(kFloats)>(), shifted)));
  return hn::IfThenZeroElse(hn::Lt(x, all(-87)), sum * power);
}

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector small = decay(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(hn::Lt(x, all(0)), small, all(1)) / (all(1) + small);
}

HWY_INLINE Vector bell(Vector x) { return decay(all(-0.5F) * x * x); }

// The standard normal distribution function, by formula 7.1.26 of Abramowitz and Stegun. Its error is below 1e-7.
HWY_INLINE Vector normal_cdf(Vector x, Vector bell_of_x) {
  const Vector t = all(1) / hn::MulAdd(hn::Abs(x), all(0.3275911F / std::numbers::sqrt2_v<float>), all(1));
  Vector sum = hn::MulAdd(all(1.061405429F), t, all(-1.453152027F));
  sum = hn::MulAdd(sum, t, all(1.421413741F));
  sum = hn::MulAdd(sum, t, all(-0.284496736F));
  sum = hn::MulAdd(sum, t, all(0.254829592F));
  const Vector tail = all(0.5F) * sum * t * bell_of_x;
  return hn::IfThenElse(hn::Lt(x, all(0)), tail, all(1) - tail);
}

// Near 0, where the quotient would cancel, it is the start of the series.
HWY_INLINE Vector hyperbolic_tangent(Vector x) {
  const Vector small = decay(all(-2) * hn::Abs(x)), square = x * x;
  Vector sum = all(62.0F / 2835);
  sum = hn::MulAdd(sum, square, all(-17.0F / 315));
  sum = hn::MulAdd(sum, square, all(2.0F / 15));
  sum = hn::MulAdd(sum, square, all(-1.0F / 3));
  return hn::IfThenElse(hn::Lt(square, all(0.09F)), hn::MulAdd(sum * square, x, x),
                        hn::CopySignToAbs((all(1) - small) / (all(1) + small), x));
}

// Calls visit(at, read, write) for each vector of `count` plain floats, of which the last may not be full.
template <typename Visit>
HWY_INLINE void for_each_vector(int64_t count, const Visit& visit) {
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    visit(
        at, [](const float* from) HWY_ATTR { return load(from, 0); },
        [](Vector x, float* to) HWY_ATTR { store(x, to, 0); });
  }
  if (at == count) return;
  visit(
      at, [&](const float* from) HWY_ATTR { return load_first(from, count - at); },
      [&](Vector x, float* to) HWY_ATTR { store_first(x, to, count - at); });
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
