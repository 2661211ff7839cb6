#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "fused/core/settings.h"

namespace hfta::fused {

// The arithmetic of an update, which is in formula-inl.h. Each slot of an array has its own formula and coefficients.
// Adam and AdamW differ only in coefficients.
enum class Formula { kSgd, kAdam, kRmsprop, kAdadelta };
inline constexpr size_t kFormulaCount = 4;

[[nodiscard]] constexpr Formula formula_of(OptimizerKind kind) {
  switch (kind) {
    case OptimizerKind::kSgd:
      return Formula::kSgd;
    case OptimizerKind::kRmsprop:
      return Formula::kRmsprop;
    case OptimizerKind::kAdadelta:
      return Formula::kAdadelta;
    case OptimizerKind::kAdam:
    case OptimizerKind::kAdamW:
      break;
  }
  return Formula::kAdam;
}

enum Coefficient { kClip, kDecay, kShrink, kRate, kEps, kKeepFirst, kGainFirst, kKeepSecond, kGainSecond };

template <typename T>
using Coefficients = std::array<T, kGainSecond + 1>;

// The coefficients for a trial that has taken `steps_done` steps, with no clipping and no bias correction.
[[nodiscard]] HFTA_DEVICE Coefficients<double> coefficients_of(const OptimizerSettings& settings, int64_t steps_done) {
  const double lr = settings.lr * settings.schedule.factor(steps_done);
  Coefficients<double> c{};
  c[kClip] = 1;
  c[kDecay] = settings.weight_decay;
  c[kShrink] = 1;
  c[kRate] = lr;
  c[kEps] = settings.eps;
  const auto average = [&](Coefficient keep, Coefficient gain, double memory) {
    c[keep] = memory;
    c[gain] = 1 - memory;
  };

  switch (settings.kind) {
    case OptimizerKind::kSgd:
      c[kKeepFirst] = settings.momentum;
      c[kGainFirst] = settings.nesterov ? settings.momentum : 1;
      c[kGainSecond] = settings.nesterov ? 1 : 0;
      break;
    case OptimizerKind::kAdamW:
      c[kDecay] = 0;
      c[kShrink] = 1 - lr * settings.weight_decay;
      [[fallthrough]];
    case OptimizerKind::kAdam:
      average(kKeepFirst, kGainFirst, settings.beta1);
      average(kKeepSecond, kGainSecond, settings.beta2);
      break;
    case OptimizerKind::kRmsprop:
      c[kKeepFirst] = settings.momentum;
      average(kKeepSecond, kGainSecond, settings.alpha);
      break;
    case OptimizerKind::kAdadelta:
      average(kKeepFirst, kGainFirst, settings.rho);
      average(kKeepSecond, kGainSecond, settings.rho);
      break;
  }
  return c;
}

// The same for a weight that had a gradient in `updates_done` of those steps. Adam's bias corrections move into the
// rate and eps.
[[nodiscard]] HFTA_DEVICE Coefficients<double> coefficients_of(const OptimizerSettings& settings, int64_t steps_done,
                                                               int64_t updates_done) {
  Coefficients<double> c = coefficients_of(settings, steps_done);
  if (formula_of(settings.kind) != Formula::kAdam) return c;
  const auto updates = static_cast<double>(updates_done + 1);
  const double root = std::sqrt(1 - std::pow(settings.beta2, updates));
  c[kRate] *= root / (1 - std::pow(settings.beta1, updates));
  c[kEps] *= root;
  return c;
}

inline constexpr double kClipEps = 1e-6;

// What clip_grad_norm_ multiplies a gradient of this norm by. A NaN stays.
[[nodiscard]] HFTA_DEVICE double clip_factor(const OptimizerSettings& settings, double norm) {
  return settings.clip_norm > 0 ? std::min(settings.clip_norm / (norm + kClipEps), 1.0) : 1;
}

// The formulas for numbers and tensors.
template <typename T>
HFTA_DEVICE T mul_add(const T& a, const T& b, const T& c) {
  return a * b + c;
}
template <typename T>
HFTA_DEVICE T negated(const T& x) {
  return -x;
}
using std::sqrt;
#include "fused/core/formula-inl.h"

// What a float16 trial's loss is multiplied by, so that small gradients do not round to zero. It starts and moves as
// that of torch.amp.GradScaler does.
struct LossScale {
  static constexpr int64_t kStepsToGrow = 2000;
  static constexpr float kLargest = 0x1p127F;

  float factor = 65536;
  int64_t steps = 0;  // Since it last changed.

  [[nodiscard]] constexpr LossScale after(bool overflowed) const {
    if (overflowed) return {factor / 2, 0};
    if (steps + 1 < kStepsToGrow) return {factor, steps + 1};
    return {factor < kLargest ? factor * 2 : factor, 0};
  }
};

}  // namespace hfta::fused
