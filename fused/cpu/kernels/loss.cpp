#include "fused/cpu/kernels/loss.h"

#include <algorithm>

#include "fused/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/kernels/loss.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/kernels/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {
namespace {

// Kahan's compensated sum, so that rounding does not grow with the batch. An infinite term makes it NaN.
class Sum {
 public:
  HWY_INLINE Sum() : total_(all(0)), lost_(all(0)) {}

  HWY_INLINE void add(Vector term) {
    const Vector corrected = term - lost_;
    const Vector next = total_ + corrected;
    lost_ = (next - total_) - corrected;
    total_ = next;
  }
  [[nodiscard]] HWY_INLINE Vector total() const { return total_; }

 private:
  Vector total_;
  Vector lost_;
};

// One row's loss. Its slopes are multiplied by `share`.
HWY_INLINE Vector row_entropy(const float* logits, int64_t classes, int64_t label, Vector smoothing, Vector share,
                              float* slopes) {
  Vector top = load(logits, 0);
  for (int64_t c = 1; c < classes; ++c) top = hn::Max(top, load(logits, c));

  Vector powers = all(0);
  Vector shifted_sum = all(0);
  for (int64_t c = 0; c < classes; ++c) {
    const Vector shifted = load(logits, c) - top;
    const Vector power = decay(shifted);
    if (slopes) store(power, slopes, c);
    powers += power;
    shifted_sum += shifted;
  }

  // The target puts `floor` on every class, and `peak` more on the label.
  const Vector floor = smoothing / all(static_cast<float>(classes));
  const Vector peak = all(1) - smoothing;
  if (slopes) {
    const Vector inverse = all(1) / powers;
    const Vector at_label = hn::MulSub(load(slopes, label), inverse, floor + peak);
    for (int64_t c = 0; c < classes; ++c) store(hn::MulSub(load(slopes, c), inverse, floor) * share, slopes, c);
    store(at_label * share, slopes, label);
  }
  const Vector smoothed = where_positive(smoothing, floor * shifted_sum);  // Not 0 * a masked class's -inf.
  return hn::NegMulAdd(peak, load(logits, label) - top, keep_nan(powers, hn::Log(kFloats, powers))) - smoothed;
}

}  // namespace

void cross_entropy(const CrossEntropy& loss, const float* logits, float* mean, float* slopes) {
  const int64_t counted = loss.rows - std::count(loss.labels, loss.labels + loss.rows, loss.ignored);
  const Vector rows = all(static_cast<float>(counted));
  const Vector share = all(1) / rows;
  const int64_t row_floats = loss.classes * kLanes;
  Sum sum;
  for (int64_t row = 0; row < loss.rows; ++row) {
    float* row_slopes = slopes ? slopes + row * row_floats : nullptr;
    if (loss.labels[row] != loss.ignored) {
      sum.add(row_entropy(logits + row * row_floats, loss.classes, loss.labels[row], load(loss.smoothing), share,
                          row_slopes));
    } else if (row_slopes) {
      std::fill_n(row_slopes, row_floats, 0.0F);
    }
  }
  store(sum.total() / rows, mean, 0);
}

void mean_distance(Distance distance, const float* predictions, const float* targets, int64_t count, float* mean,
                   float* slopes) {
  const Vector terms = all(static_cast<float>(count));
  const Vector share = all(1) / terms;
  Sum sum;
  for (int64_t i = 0; i < count; ++i) {
    const Vector error = load(predictions, i) - all(targets[i]);
    if (distance == Distance::kSquared) {
      sum.add(error * error);
      if (slopes) store((error + error) * share, slopes, i);
    } else if (distance == Distance::kLogistic) {
      const Vector logit = load(predictions, i), target = all(targets[i]);
      const Vector small = hn::Exp(kFloats, hn::Neg(hn::Abs(logit)));  // Cannot overflow.
      sum.add(hn::NegMulAdd(logit, target, where_positive(logit, logit)) + hn::Log1p(kFloats, small));
      const Vector chance = hn::IfThenElse(hn::Lt(logit, all(0)), small, all(1)) / (all(1) + small);
      if (slopes) store((keep_nan(logit, chance) - target) * share, slopes, i);
    } else {
      sum.add(hn::Abs(error));
      if (slopes) store(hn::IfThenZeroElse(hn::Eq(error, all(0)), hn::CopySign(share, error)), slopes, i);
    }
  }
  store(sum.total() / terms, mean, 0);
}

void scale(const float* values, const float* factor, float* out, int64_t count) {
  for (int64_t i = 0; i < count; ++i) store(load(values, i) * load(factor, 0), out, i);
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

void cross_entropy(Simd simd, const CrossEntropy& loss, const float* logits, float* mean, float* slopes) {
  HFTA_DISPATCH(cross_entropy)(loss, logits, mean, slopes);
}

void mean_distance(Simd simd, Distance distance, const float* predictions, const float* targets, int64_t count,
                   float* mean, float* slopes) {
  HFTA_DISPATCH(mean_distance)(distance, predictions, targets, count, mean, slopes);
}

void scale(Simd simd, const float* values, const float* factor, float* out, int64_t count) {
  HFTA_DISPATCH(scale)(values, factor, out, count);
}

}  // namespace hfta::fused::cpu
#endif
