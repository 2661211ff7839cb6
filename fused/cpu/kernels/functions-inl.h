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

HWY_INLINE Vector sigmoid(Vector x) {
  const Vector small = hn::Exp(kFloats, hn::Neg(hn::Abs(x)));  // Cannot overflow.
  return keep_nan(x, hn::IfThenElse(hn::Lt(x, all(0)), small, all(1)) / (all(1) + small));
}

HWY_INLINE Vector bell(Vector x) { return hn::Exp(kFloats, all(-0.5F) * x * x); }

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

HWY_INLINE Vector hyperbolic_tangent(Vector x) { return keep_nan(x, hn::Tanh(kFloats, x)); }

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
      at, [&](const float* from) HWY_ATTR { return hn::LoadN(kFloats, from, count - at); },
      [&](Vector x, float* to) HWY_ATTR { hn::StoreN(x, kFloats, to, count - at); });
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
