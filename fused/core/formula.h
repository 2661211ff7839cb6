#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "fused/core/settings.h"

namespace hfta::fused {

// The arithmetic of an update. Each slot of an array has its own. Adam and AdamW differ only in coefficients.
// With g = gradient * clip + decay * weight, and two moments that start at zero:
//
//   SGD       first = keep_first * first + g
//             weight -= rate * (gain_first * first + gain_second * g)
//   Adam      first = keep_first * first + gain_first * g
//             second = keep_second * second + gain_second * g^2
//             weight = shrink * weight - rate * first / (sqrt(second) + eps)
//   RMSprop   second as in Adam
//             first = keep_first * first + g / (sqrt(second) + eps)
//             weight -= rate * first
//   Adadelta  second as in Adam
//             change = g * sqrt(first + eps) / sqrt(second + eps)
//             first = keep_first * first + gain_first * change^2
//             weight -= rate * change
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

// Indices of the coefficients above.
enum Coefficient { kClip, kDecay, kShrink, kRate, kEps, kKeepFirst, kGainFirst, kKeepSecond, kGainSecond };

template <typename T>
using Coefficients = std::array<T, kGainSecond + 1>;

// The coefficients, with no clipping, for a trial that has taken `steps_done` steps and a weight that had a gradient
// in `updates_done` of them.
[[nodiscard]] HFTA_DEVICE Coefficients<double> coefficients_of(const OptimizerSettings& settings, int64_t steps_done,
                                                               int64_t updates_done) {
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
    case OptimizerKind::kAdam: {
      average(kKeepFirst, kGainFirst, settings.beta1);
      average(kKeepSecond, kGainSecond, settings.beta2);
      // Both bias corrections move into the rate and eps.
      const auto updates = static_cast<double>(updates_done + 1);
      const double root = std::sqrt(1 - std::pow(settings.beta2, updates));
      c[kRate] *= root / (1 - std::pow(settings.beta1, updates));
      c[kEps] *= root;
      break;
    }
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

// What clip_grad_norm_ multiplies a gradient of this norm by. A NaN stays.
[[nodiscard]] HFTA_DEVICE double clip_factor(const OptimizerSettings& settings, double norm) {
  return settings.clip_norm > 0 ? std::min(settings.clip_norm / (norm + 1e-6), 1.0) : 1;
}

// The formula for one number. cpu/update.cpp has it for vectors.
template <typename T>
HFTA_DEVICE void update_one(Formula formula, const Coefficients<T>& c, T gradient, T& weight, T& first, T& second) {
  const T g = gradient * c[kClip] + c[kDecay] * weight;
  if (formula != Formula::kSgd) second = c[kKeepSecond] * second + c[kGainSecond] * g * g;
  T change = 0;
  switch (formula) {
    case Formula::kSgd:
      first = c[kKeepFirst] * first + g;
      change = c[kGainFirst] * first + c[kGainSecond] * g;
      break;
    case Formula::kAdam:
      first = c[kKeepFirst] * first + c[kGainFirst] * g;
      change = first / (std::sqrt(second) + c[kEps]);
      break;
    case Formula::kRmsprop:
      change = first = c[kKeepFirst] * first + g / (std::sqrt(second) + c[kEps]);
      break;
    case Formula::kAdadelta:
      change = g * std::sqrt((first + c[kEps]) / (second + c[kEps]));
      first = c[kKeepFirst] * first + c[kGainFirst] * change * change;
      break;
  }
  weight = c[kShrink] * weight - c[kRate] * change;
}

// What a float16 trial's loss is multiplied by, so that small gradients do not round to zero. It starts and moves as
// that of torch.amp.GradScaler does.
struct LossScale {
  float factor = 65536;
  int64_t steps = 0;  // Since it last changed.

  [[nodiscard]] constexpr LossScale after(bool overflowed) const {
    if (overflowed) return {factor / 2, 0};
    if (steps + 1 < 2000) return {factor, steps + 1};
    return {factor < 0x1p127F ? factor * 2 : factor, 0};
  }
};

}  // namespace hfta::fused
