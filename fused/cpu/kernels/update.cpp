#include "fused/cpu/kernels/update.h"

#include "fused/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/kernels/update.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {
namespace {

// If `kMixed`, the lanes of other formulas keep what they have.
template <Formula kFormula, bool kMixed>
void update_with(const Update& update, int64_t start, int64_t count, const float* gradients) {
  const auto& c = update.coefficients;
  const Vector clip = load(c[kClip]), decay = load(c[kDecay]), shrink = load(c[kShrink]);
  const Vector rate = load(c[kRate]), eps = load(c[kEps]);
  const Vector keep_first = load(c[kKeepFirst]), gain_first = load(c[kGainFirst]);
  const Vector keep_second = load(c[kKeepSecond]), gain_second = load(c[kGainSecond]);
  float* const weights = update.weights;
  float* const firsts = update.first;
  float* const seconds = update.second;
  const int64_t ahead = update.ahead * kLanes;
  const auto put = [&](Vector value, float* vectors, int64_t index) HWY_ATTR {
    if constexpr (kMixed) {
      const auto* bits = reinterpret_cast<const uint8_t*>(&update.lanes_of[static_cast<size_t>(kFormula)]);
      value = hn::IfThenElse(hn::LoadMaskBits(kFloats, bits), value, load(vectors, index));
    }
    store(value, vectors, index);
  };

  for (int64_t i = start; i < start + count; ++i) {
    __builtin_prefetch(weights + i * kLanes + ahead);
    __builtin_prefetch(firsts + i * kLanes + ahead);
    if (kFormula != Formula::kSgd) __builtin_prefetch(seconds + i * kLanes + ahead);
    const Vector weight = load(weights, i);
    const Vector g = hn::MulAdd(decay, weight, load(gradients, i - start) * clip);
    Vector first = load(firsts, i);
    if constexpr (kFormula == Formula::kSgd) {
      first = hn::MulAdd(keep_first, first, g);
      put(hn::MulSub(weight, shrink, hn::MulAdd(rate * gain_first, first, rate * gain_second * g)), weights, i);
    } else {
      Vector change;
      const Vector second = hn::MulAdd(keep_second, load(seconds, i), gain_second * g * g);
      put(second, seconds, i);
      if constexpr (kFormula == Formula::kAdam) {
        first = hn::MulAdd(keep_first, first, gain_first * g);
        change = first / (hn::Sqrt(second) + eps);
      } else if constexpr (kFormula == Formula::kRmsprop) {
        change = first = hn::MulAdd(keep_first, first, g / (hn::Sqrt(second) + eps));
      } else {
        change = g * hn::Sqrt((first + eps) / (second + eps));
        first = hn::MulAdd(keep_first, first, gain_first * change * change);
      }
      put(hn::NegMulAdd(rate, change, weight * shrink), weights, i);
    }
    put(first, firsts, i);
  }
}

template <bool kMixed>
constexpr std::array kByFormula = {update_with<Formula::kSgd, kMixed>, update_with<Formula::kAdam, kMixed>,
                                   update_with<Formula::kRmsprop, kMixed>, update_with<Formula::kAdadelta, kMixed>};

}  // namespace

void apply_update(const Update& update, int64_t start, int64_t count, const float* gradients) {
  constexpr uint64_t kEveryLane = (uint64_t{1} << kMostLanes) - 1;
  for (size_t formula = 0; formula < kFormulaCount; ++formula) {
    if (update.lanes_of[formula] == kEveryLane) return kByFormula<false>[formula](update, start, count, gradients);
    if (update.lanes_of[formula] != 0) kByFormula<true>[formula](update, start, count, gradients);
  }
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

HWY_EXPORT(apply_update);

void apply_update(const Update& update, int64_t start, int64_t count, const float* gradients) {
  HFTA_DISPATCH(apply_update)(update, start, count, gradients);
}

}  // namespace hfta::fused::cpu
#endif
