#include "fused/cpu/kernels/dropout.h"

#include <algorithm>

#include "fused/core/keys.h"
#include "fused/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/kernels/dropout.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {
namespace {

constexpr hn::RebindToUnsigned<decltype(kFloats)> kWords;
constexpr hn::RebindToSigned<decltype(kFloats)> kIntegers;
using Words = hn::Vec<decltype(kWords)>;

// dropout_draw, for a vector of indices or of keys.
HWY_INLINE Words draws_of(Words index, Words key_low, Words key_high) {
  Words bits = index + key_low;
  bits = (bits ^ hn::ShiftRight<16>(bits)) * hn::Set(kWords, kDropoutFactors[0]);
  bits = ((bits ^ hn::ShiftRight<15>(bits)) + key_high) * hn::Set(kWords, kDropoutFactors[1]);
  return hn::ShiftRight<8>(bits ^ hn::ShiftRight<15>(bits));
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
  const auto threshold = hn::BitCast(kIntegers, hn::LoadU(kWords, thresholds.data()));
  const Vector scale = load(dropout.scales());
  const auto apply = [&](Words draws, int64_t i) HWY_ATTR {
    const auto is_dropped = hn::RebindMask(kFloats, hn::Lt(hn::BitCast(kIntegers, draws), threshold));
    store(load(x, i) * hn::IfThenZeroElse(is_dropped, scale), y, i);
  };

  int64_t i = 0;
  // Trials with one seed, as is usual, draw alike. One vector of hashes then serves as many elements as it has lanes.
  if (std::count(dropout.key.begin(), dropout.key.begin() + kLanes, dropout.key[0]) == kLanes) {
    constexpr int64_t kAtOnce = 128;
    HWY_ALIGN uint32_t draws[kAtOnce];
    for (; i + kAtOnce <= count; i += kAtOnce) {
      for (int64_t j = 0; j < kAtOnce; j += kLanes) {
        hn::Store(draws_of(hn::Iota(kWords, static_cast<uint32_t>(i + j)), low, high), kWords, draws + j);
      }
      for (int64_t j = 0; j < kAtOnce; ++j) apply(hn::Set(kWords, draws[j]), i + j);
    }
  }
  for (Words index = hn::Set(kWords, static_cast<uint32_t>(i)); i < count; ++i, index += hn::Set(kWords, 1)) {
    apply(draws_of(index, low, high), i);
  }
}

void drop_and_rectify_backward(const Dropout& dropout, const float* y, const float* dy, float* dx, int64_t count) {
  const Vector scale = load(dropout.scales());
  for (int64_t i = 0; i < count; ++i) store(where_positive(load(y, i), load(dy, i) * scale), dx, i);
}

void drop_one_trial(uint64_t key, double rate, const float* x, float* y, int64_t count) {
  const Words low = hn::Set(kWords, static_cast<uint32_t>(key));
  const Words high = hn::Set(kWords, static_cast<uint32_t>(key >> 32));
  const auto threshold = hn::Set(kIntegers, static_cast<int32_t>(dropout_threshold(rate)));
  const Vector scale = all(static_cast<float>(dropout_scale(rate)));
  const auto factors_from = [&](int64_t i) HWY_ATTR {
    const Words draws = draws_of(hn::Iota(kWords, static_cast<uint32_t>(i)), low, high);
    return hn::IfThenZeroElse(hn::RebindMask(kFloats, hn::Lt(hn::BitCast(kIntegers, draws), threshold)), scale);
  };
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(x ? load(x + i, 0) * factors_from(i) : factors_from(i), y + i, 0);
  if (i < count) store_first(x ? load_first(x + i, count - i) * factors_from(i) : factors_from(i), y + i, count - i);
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

PerLane<float> Dropout::scales() const {
  PerLane<float> all;
  std::ranges::transform(rate, all.begin(), [](double one) { return static_cast<float>(dropout_scale(one)); });
  return all;
}

void drop(Simd simd, const Dropout& dropout, const float* x, float* y, int64_t count) {
  HFTA_DISPATCH(drop)(dropout, x, y, count);
}

void drop_and_rectify_backward(Simd simd, const Dropout& dropout, const float* y, const float* dy, float* dx,
                               int64_t count) {
  HFTA_DISPATCH(drop_and_rectify_backward)(dropout, y, dy, dx, count);
}

void drop_one_trial(Simd simd, uint64_t key, double rate, const float* x, float* y, int64_t count) {
  HFTA_ON_VECTORS(drop_one_trial)(key, rate, x, y, count);
}

}  // namespace hfta::fused::cpu
#endif
