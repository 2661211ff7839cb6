// Helpers for kernel files. Like them, this is compiled once per instruction set, so it has Highway's toggling guard.
#if defined(HFTA_FUSED_CPU_VECTOR_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef HFTA_FUSED_CPU_VECTOR_INL_H_
#undef HFTA_FUSED_CPU_VECTOR_INL_H_
#else
#define HFTA_FUSED_CPU_VECTOR_INL_H_
#endif

#include <hwy/highway.h>

#include <algorithm>

#include "fused/cpu/kernels/single.h"

// A loop that is unrolled, so that an array of vectors stays in registers.
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares `index`
#define HFTA_EACH(index, count) HWY_UNROLL(8) for (int index = 0; (index) < (count); ++(index))

// The instance of a kernel for the Simd named `simd`. The first is for kernels that a single trial has no form of.
#undef HFTA_ON_VECTORS
#define HFTA_WIDEST(kernel)              \
  [] {                                   \
    HWY_EXPORT(kernel);                  \
    return HWY_DYNAMIC_DISPATCH(kernel); \
  }()
#if (HWY_TARGETS & HWY_AVX3) && (HWY_TARGETS & HWY_AVX2)
#define HFTA_ON_VECTORS(kernel) (simd.lanes() == kMostLanes / 2 ? N_AVX2::kernel : HFTA_WIDEST(kernel))
#else
#define HFTA_ON_VECTORS(kernel) (static_cast<void>(simd), HFTA_WIDEST(kernel))
#endif
#define HFTA_DISPATCH(kernel) (simd.lanes() == 1 ? single::kernel : HFTA_ON_VECTORS(kernel))

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr hn::CappedTag<float, kMostLanes> kFloats;
inline constexpr int64_t kLanes = hn::MaxLanes(kFloats);
using Vector = hn::Vec<decltype(kFloats)>;
inline constexpr int kRegisters = HWY_ARCH_X86 && kLanes < 16 ? 16 : 32;

HWY_INLINE Vector all(float value) { return hn::Set(kFloats, value); }
HWY_INLINE Vector load(const PerLane<float>& values) { return hn::LoadU(kFloats, values.data()); }
HWY_INLINE Vector load(const float* vectors, int64_t index) { return hn::LoadU(kFloats, vectors + index * kLanes); }
HWY_INLINE void store(Vector value, float* vectors, int64_t index) {
  hn::StoreU(value, kFloats, vectors + index * kLanes);
}

// These touch only the first `count` floats, and a load gives 0 for the rest. Highway 1.0 lacks them.
#if HWY_MAJOR > 1 || HWY_MINOR > 0
HWY_INLINE Vector load_first(const float* from, int64_t count) { return hn::LoadN(kFloats, from, count); }
HWY_INLINE void store_first(Vector value, float* to, int64_t count) { hn::StoreN(value, kFloats, to, count); }
#elif HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
HWY_INLINE auto first_lanes(int64_t count) { return hn::FirstN(kFloats, std::min(count, kLanes)); }
HWY_INLINE Vector load_first(const float* from, int64_t count) {
  return hn::MaskedLoad(first_lanes(count), kFloats, from);
}
HWY_INLINE void store_first(Vector value, float* to, int64_t count) {
  hn::BlendedStore(value, first_lanes(count), kFloats, to);
}
#else
HWY_INLINE Vector load_first(const float* from, int64_t count) {
  PerLane<float> lanes{};
  std::copy_n(from, std::min(count, kLanes), lanes.data());
  return load(lanes);
}
HWY_INLINE void store_first(Vector value, float* to, int64_t count) {
  PerLane<float> lanes;
  store(value, lanes.data(), 0);
  std::copy_n(lanes.data(), std::min(count, kLanes), to);
}
#endif

// Asks for the cache lines of `kCount` vectors.
template <int kCount>
HWY_INLINE void prefetch(const float* vectors) {
  constexpr int kLineFloats = 16;
  HFTA_EACH(line, (kCount * kLanes + kLineFloats - 1) / kLineFloats)
  __builtin_prefetch(vectors + int64_t{line} * kLineFloats);
}

// `value` where `gate` is positive or NaN, and zero elsewhere. Max would turn a diverged trial's NaN into zero.
HWY_INLINE Vector where_positive(Vector gate, Vector value) { return hn::IfThenZeroElse(hn::Le(gate, all(0)), value); }

// Highway's exp, log and tanh turn a NaN into a number. This puts it back.
HWY_INLINE Vector keep_nan(Vector input, Vector result) { return hn::IfThenElse(hn::IsNaN(input), input, result); }

// The sum of term(i) for i below `count`, in four parts, since each addition waits for the one before it.
template <typename Term>
HWY_INLINE Vector sum_of(int64_t count, const Term& term) {
  Vector a = all(0), b = a, c = a, d = a;
  int64_t i = 0;
  for (; i + 4 <= count; i += 4) {
    a += term(i);
    b += term(i + 1);
    c += term(i + 2);
    d += term(i + 3);
  }
  for (; i < count; ++i) a += term(i);
  return (a + b) + (c + d);
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
