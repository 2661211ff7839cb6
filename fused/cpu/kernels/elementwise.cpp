#include "fused/cpu/kernels/elementwise.h"

#include "fused/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/kernels/elementwise.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {

void combine(const PerLane<float>& a, const float* x, const PerLane<float>& b, const float* z, float* y,
             int64_t count) {
  const Vector of_x = load(a), of_z = load(b);
  if (z) {
    for (int64_t i = 0; i < count; ++i) store(hn::MulAdd(of_z, load(z, i), of_x * load(x, i)), y, i);
  } else {
    for (int64_t i = 0; i < count; ++i) store(hn::MulAdd(of_x, load(x, i), of_z), y, i);
  }
}

void multiply_each(const float* x, const float* z, float* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) store(load(x, i) * load(z, i), y, i);
}

void fill_masked(const float* x, const float* mask, bool where, const PerLane<float>& value, float* y, int64_t count) {
  const Vector filling = load(value);
  for (int64_t i = 0; i < count; ++i) {
    const auto is_zero = hn::Eq(load(mask, i), all(0));
    store(hn::IfThenElse(where ? hn::Not(is_zero) : is_zero, filling, load(x, i)), y, i);
  }
}

void broadcast(const float* numbers, float* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) store(all(numbers[i]), y, i);
}

void gather(std::span<const CopyRun> runs, const float* x, float* y) {
  for (const auto [to, from, step, count] : runs) {
    for (int64_t i = 0; i < count; ++i) store(load(x, from + i * step), y, to + i);
  }
}

void gather_backward(std::span<const CopyRun> runs, const float* dy, float* dx) {
  for (const auto [to, from, step, count] : runs) {
    if (step == 0) {
      const float* slopes = dy + to * kLanes;
      store(load(dx, from) + sum_of(count, [=](int64_t i) HWY_ATTR { return load(slopes, i); }), dx, from);
    } else {
      for (int64_t i = 0; i < count; ++i) store(load(dx, from + i * step) + load(dy, to + i), dx, from + i * step);
    }
  }
}

void add_channel_sums(const float* x, int64_t rows, int64_t channels, int64_t places, float* sums) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t channel = 0; channel < channels; ++channel, x += places * kLanes) {
      store(load(sums, channel) + sum_of(places, [=](int64_t i) HWY_ATTR { return load(x, i); }), sums, channel);
    }
  }
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

void combine(Simd simd, const PerLane<float>& a, const float* x, const PerLane<float>& b, const float* z, float* y,
             int64_t count) {
  HFTA_DISPATCH(combine)(a, x, b, z, y, count);
}

void multiply_each(Simd simd, const float* x, const float* z, float* y, int64_t count) {
  HFTA_DISPATCH(multiply_each)(x, z, y, count);
}

void fill_masked(Simd simd, const float* x, const float* mask, bool where, const PerLane<float>& value, float* y,
                 int64_t count) {
  HFTA_DISPATCH(fill_masked)(x, mask, where, value, y, count);
}

void broadcast(Simd simd, const float* numbers, float* y, int64_t count) {
  HFTA_DISPATCH(broadcast)(numbers, y, count);
}

void gather(Simd simd, std::span<const CopyRun> runs, const float* x, float* y) { HFTA_DISPATCH(gather)(runs, x, y); }

void gather_backward(Simd simd, std::span<const CopyRun> runs, const float* dy, float* dx) {
  HFTA_DISPATCH(gather_backward)(runs, dy, dx);
}

void add_channel_sums(Simd simd, const float* x, int64_t rows, int64_t channels, int64_t places, float* sums) {
  HFTA_DISPATCH(add_channel_sums)(x, rows, channels, places, sums);
}

}  // namespace hfta::fused::cpu
#endif
