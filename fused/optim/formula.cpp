#include "fused/optim/formula.h"

#include <cmath>

namespace hfta::fused {

Formula formula_of(OptimizerKind kind) {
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

Coefficients<double> coefficients_of(const OptimizerSettings& settings, int64_t steps_done, int64_t updates_done) {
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

}  // namespace hfta::fused
