#include "fused/cpu/kernels/loss.h"

#include <cmath>

#include "fused/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/kernels/softmax.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/kernels/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {

void softmax(Softmax kind, int64_t count, int64_t stride, const float* x, float* y) {
  const int64_t end = count * stride;
  Vector top = load(x, 0);
  for (int64_t i = stride; i < end; i += stride) top = hn::Max(top, load(x, i));
  if (kind == Softmax::kAttention) top = hn::IfThenZeroElse(hn::Eq(top, all(-INFINITY)), top);

  Vector powers = all(0);
  for (int64_t i = 0; i < end; i += stride) {
    const Vector shifted = load(x, i) - top;
    const Vector power = decay(shifted);
    store(kind == Softmax::kLogarithm ? shifted : power, y, i);
    powers += power;
  }
  if (kind == Softmax::kLogarithm) {
    const Vector logarithm = keep_nan(powers, hn::Log(kFloats, powers));
    for (int64_t i = 0; i < end; i += stride) store(load(y, i) - logarithm, y, i);
  } else {
    const Vector inverse = where_positive(powers, all(1) / powers);
    for (int64_t i = 0; i < end; i += stride) store(load(y, i) * inverse, y, i);
  }
}

void softmax_backward(Softmax kind, int64_t count, int64_t stride, const float* y, const float* dy, float* dx) {
  const int64_t end = count * stride;
  if (kind == Softmax::kLogarithm) {
    const Vector total = sum_of(count, [=](int64_t i) HWY_ATTR { return load(dy, i * stride); });
    for (int64_t i = 0; i < end; i += stride) {
      store(hn::NegMulAdd(decay(load(y, i)), total, load(dy, i)), dx, i);
    }
  } else {
    const Vector mean = sum_of(count, [=](int64_t i) HWY_ATTR { return load(y, i * stride) * load(dy, i * stride); });
    for (int64_t i = 0; i < end; i += stride) store(load(y, i) * (load(dy, i) - mean), dx, i);
  }
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

void softmax(Simd simd, Softmax kind, int64_t count, int64_t stride, const float* x, float* y) {
  HFTA_DISPATCH(softmax)(kind, count, stride, x, y);
}

void softmax_backward(Simd simd, Softmax kind, int64_t count, int64_t stride, const float* y, const float* dy,
                      float* dx) {
  HFTA_DISPATCH(softmax_backward)(kind, count, stride, y, dy, dx);
}

}  // namespace hfta::fused::cpu
#endif
