#include "fused/cpu/kernels/vector.h"

#include "fused/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/kernels/vector.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {

int64_t lanes() { return kLanes; }

void add(const float* from, float* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) store(load(from, i) + load(to, i), to, i);
}

void sum_rows(const float* matrix, int64_t rows, int64_t columns, float* sums) {
  constexpr int kAtOnce = 8;
  const int64_t grouped = columns / kAtOnce * kAtOnce;
  for_each_part(rows, 4, [&](Range some) HWY_ATTR {  // A few at a time, so that memory is read nearly in order.
    for (int64_t column = 0; column < grouped; column += kAtOnce) {
      Vector parts[kAtOnce];
      HFTA_EACH(c, kAtOnce) parts[c] = some.first == 0 ? all(0) : load(sums, column + c);
      for (int64_t row = some.first; row < some.first + some.count; ++row) {
        HFTA_EACH(c, kAtOnce) parts[c] += load(matrix, row * columns + column + c);
      }
      HFTA_EACH(c, kAtOnce) store(parts[c], sums, column + c);
    }
  });
  for (int64_t column = grouped; column < columns; ++column) {
    store(sum_of(rows, [=](int64_t row) HWY_ATTR { return load(matrix, row * columns + column); }), sums, column);
  }
}

void add_squares(const float* values, int64_t count, PerLane<double>& sums) {
  constexpr int64_t kRun = 256;  // Short runs in float, so that rounding does not grow with the count.
  for (int64_t start = 0; start < count; start += kRun) {
    Vector sum = all(0);
    for (int64_t i = start; i < std::min(count, start + kRun); ++i) {
      sum = hn::MulAdd(load(values, i), load(values, i), sum);
    }
    PerLane<float> parts;
    hn::StoreU(sum, kFloats, parts.data());
    for (int64_t lane = 0; lane < kLanes; ++lane) sums[lane] += parts[lane];
  }
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

Simd::Simd(int64_t trials) : lanes_(HFTA_WIDEST(lanes)()) {
  if (lanes_ == kMostLanes && (HWY_TARGETS & HWY_AVX2) != 0 && trials <= lanes_ / 2) lanes_ /= 2;
}

void add(Simd simd, const float* from, float* to, int64_t count) { HFTA_DISPATCH(add)(from, to, count); }

void sum_rows(Simd simd, const float* matrix, int64_t rows, int64_t columns, float* sums) {
  HFTA_DISPATCH(sum_rows)(matrix, rows, columns, sums);
}

void add_squares(Simd simd, const float* values, int64_t count, PerLane<double>& sums) {
  HFTA_ON_VECTORS(add_squares)(values, count, sums);
}

#if HWY_ARCH_X86
FlushDenormals::FlushDenormals() : saved_(_mm_getcsr()) { _mm_setcsr(saved_ | 0x8040); }  // Results and inputs.
FlushDenormals::~FlushDenormals() { _mm_setcsr(saved_); }
#else
FlushDenormals::FlushDenormals() : saved_(0) {}  // Arm takes no longer over them.
FlushDenormals::~FlushDenormals() = default;
#endif

}  // namespace hfta::fused::cpu
#endif
