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

HWY_INLINE Vector mul_add(Vector a, Vector b, Vector c) { return hn::MulAdd(a, b, c); }
HWY_INLINE Vector negated(Vector x) { return hn::Neg(x); }
HWY_INLINE Vector sqrt(Vector x) { return hn::Sqrt(x); }
#include "fused/core/formula-inl.h"

// If `kMixed`, the lanes of other formulas keep what they have.
template <Formula kFormula, bool kMixed>
void update_with(const Update& update, int64_t start, int64_t count, const float* gradients) {
  Coefficients<Vector> c;
  for (size_t i = 0; i < c.size(); ++i) c[i] = load(update.coefficients[i]);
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
    Vector weight = load(weights, i), first = load(firsts, i);
    Vector second = kFormula == Formula::kSgd ? all(0) : load(seconds, i);
    HWY_NAMESPACE::apply_formula(kFormula, c, load(gradients, i - start), weight, first, second);
    if (kFormula != Formula::kSgd) put(second, seconds, i);
    put(weight, weights, i);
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

void apply_update(Simd simd, const Update& update, int64_t start, int64_t count, const float* gradients) {
  constexpr int64_t kWorkPerWeight = 16;
  share_out(simd, count, kMostLanes, kWorkPerWeight * count * simd.lanes(), [&](Range some) {
    HFTA_ON_VECTORS(apply_update)(update, start + some.first, some.count, gradients + some.first * simd.lanes());
  });
}

}  // namespace hfta::fused::cpu
#endif
