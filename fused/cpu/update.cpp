#include "fused/cpu/update.h"

#include "fused/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/update.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {
namespace {

template <Formula kFormula>
void update_with(const Update& update, int64_t start, int64_t count, const float* gradients) {
  const auto& c = update.coefficients;
  const Vector clip = load(c[kClip]), decay = load(c[kDecay]), shrink = load(c[kShrink]);
  const Vector rate = load(c[kRate]), eps = load(c[kEps]);
  const Vector keep_first = load(c[kKeepFirst]), gain_first = load(c[kGainFirst]);
  const Vector keep_second = load(c[kKeepSecond]), gain_second = load(c[kGainSecond]);
  float* const weights = update.weights;
  float* const firsts = update.first;
  float* const seconds = update.second;

  for (int64_t i = start; i < start + count; ++i) {
    const Vector weight = load(weights, i);
    const Vector g = hn::MulAdd(decay, weight, load(gradients, i - start) * clip);
    Vector first = load(firsts, i);
    Vector change;
    if constexpr (kFormula == Formula::kSgd) {
      first = hn::MulAdd(keep_first, first, g);
      change = hn::MulAdd(gain_first, first, gain_second * g);
    } else {
      const Vector second = hn::MulAdd(keep_second, load(seconds, i), gain_second * g * g);
      store(second, seconds, i);
      if constexpr (kFormula == Formula::kAdam) {
        first = hn::MulAdd(keep_first, first, gain_first * g);
        change = first / (hn::Sqrt(second) + eps);
      } else if constexpr (kFormula == Formula::kRmsprop) {
        change = first = hn::MulAdd(keep_first, first, g / (hn::Sqrt(second) + eps));
      } else {
        change = g * hn::Sqrt((first + eps) / (second + eps));
        first = hn::MulAdd(keep_first, first, gain_first * change * change);
      }
    }
    store(first, firsts, i);
    store(hn::NegMulAdd(rate, change, weight * shrink), weights, i);
  }
}

}  // namespace

void apply_update(const Update& update, int64_t start, int64_t count, const float* gradients) {
  constexpr std::array kByFormula = {update_with<Formula::kSgd>, update_with<Formula::kAdam>,
                                     update_with<Formula::kRmsprop>, update_with<Formula::kAdadelta>};
  kByFormula[static_cast<size_t>(update.formula)](update, start, count, gradients);
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

HWY_EXPORT(apply_update);

void apply_update(const Update& update, int64_t start, int64_t count, const float* gradients) {
  HWY_DYNAMIC_DISPATCH(apply_update)(update, start, count, gradients);
}

}  // namespace hfta::fused::cpu
#endif
