#include "fused/cpu/dropout.h"

#include "fused/cpu/targets.h"
#include "fused/keys.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/dropout.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToUnsigned<decltype(kFloats)> kWords;
constexpr hn::RebindToSigned<decltype(kFloats)> kIntegers;
using Words = hn::Vec<decltype(kWords)>;

// dropout_draw and its comparison, for a vector of trials.
HWY_INLINE auto is_dropped(Words index, Words key_low, Words key_high, Words threshold) {
  Words bits = index + key_low;
  bits = (bits ^ hn::ShiftRight<16>(bits)) * hn::Set(kWords, kDropoutFactors[0]);
  bits = ((bits ^ hn::ShiftRight<15>(bits)) + key_high) * hn::Set(kWords, kDropoutFactors[1]);
  const Words draw = hn::ShiftRight<8>(bits ^ hn::ShiftRight<15>(bits));
  return hn::RebindMask(kFloats, hn::Lt(hn::BitCast(kIntegers, draw), hn::BitCast(kIntegers, threshold)));
}

HWY_INLINE Vector scale_of(const Dropout& dropout) {
  PerLane<float> scales;
  for (int64_t lane = 0; lane < kLanes; ++lane) scales[lane] = static_cast<float>(dropout_scale(dropout.rate[lane]));
  return load(scales);
}

}  // namespace

void drop(const Dropout& dropout, const float* x, float* y, int64_t count) {
  PerLane<uint32_t> lows, highs, thresholds;
  for (int64_t lane = 0; lane < kLanes; ++lane) {
    lows[lane] = static_cast<uint32_t>(dropout.key[lane]);
    highs[lane] = static_cast<uint32_t>(dropout.key[lane] >> 32);
    thresholds[lane] = dropout_threshold(dropout.rate[lane]);
  }
  const Words low = hn::LoadU(kWords, lows.data());
  const Words high = hn::LoadU(kWords, highs.data());
  const Words threshold = hn::LoadU(kWords, thresholds.data());
  const Vector scale = scale_of(dropout);
  Words index = hn::Zero(kWords);
  for (int64_t i = 0; i < count; ++i, index += hn::Set(kWords, 1)) {
    store(load(x, i) * hn::IfThenZeroElse(is_dropped(index, low, high, threshold), scale), y, i);
  }
}

void drop_and_rectify_backward(const Dropout& dropout, const float* y, const float* dy, float* dx, int64_t count) {
  const Vector scale = scale_of(dropout);
  for (int64_t i = 0; i < count; ++i) store(where_positive(load(y, i), load(dy, i) * scale), dx, i);
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

HWY_EXPORT(drop);
HWY_EXPORT(drop_and_rectify_backward);

void drop(const Dropout& dropout, const float* x, float* y, int64_t count) {
  HWY_DYNAMIC_DISPATCH(drop)(dropout, x, y, count);
}

void drop_and_rectify_backward(const Dropout& dropout, const float* y, const float* dy, float* dx, int64_t count) {
  HWY_DYNAMIC_DISPATCH(drop_and_rectify_backward)(dropout, y, dy, dx, count);
}

}  // namespace hfta::fused::cpu
#endif
