#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "fused/core/portable.h"

namespace hfta::fused {

// Scales the learning rate. The three decays move once per epoch, as PyTorch's StepLR, ExponentialLR and
// CosineAnnealingLR do. Warm-up moves at every step, and multiplies the decay.
struct Schedule {
  enum class Kind { kConstant, kStep, kExponential, kCosine };

  Kind kind = Kind::kConstant;
  int64_t steps_per_epoch = 1;
  int64_t epochs = 1;        // Cosine: the rate would reach zero after this many.
  int64_t step_size = 1;     // Step: epochs between two decays.
  double gamma = 1;          // Step and exponential: the factor of one decay.
  double warmup_epochs = 0;  // The rate rises in a line over these, from one step's share of it.

  // The factor for the step that follows `steps_done` steps.
  [[nodiscard]] HFTA_DEVICE double factor(int64_t steps_done) const {
    const double warmup_steps = warmup_epochs * static_cast<double>(steps_per_epoch);
    const double warmth = warmup_steps > 0 ? std::min(1.0, static_cast<double>(steps_done + 1) / warmup_steps) : 1;
    return warmth * decay(steps_done / steps_per_epoch);
  }

  [[nodiscard]] HFTA_DEVICE double decay(int64_t epoch) const {
    switch (kind) {
      case Kind::kStep:
        return std::pow(gamma, static_cast<double>(epoch / step_size));  // NOLINT(bugprone-integer-division)
      case Kind::kExponential:
        return std::pow(gamma, static_cast<double>(epoch));
      case Kind::kCosine:
        return (1 + std::cos(std::numbers::pi * static_cast<double>(epoch) / static_cast<double>(epochs))) / 2;
      case Kind::kConstant:
        break;
    }
    return 1;
  }
};

enum class OptimizerKind { kSgd, kAdam, kAdamW, kRmsprop, kAdadelta };

// One trial's optimizer. Fields mean what they do in torch.optim; a kind ignores those that it does not have.
struct OptimizerSettings {
  OptimizerKind kind = OptimizerKind::kAdam;
  double lr = 1e-3;
  double weight_decay = 0;
  double momentum = 0;    // SGD, RMSprop
  bool nesterov = false;  // SGD. Without momentum it changes nothing.
  double beta1 = 0.9;     // Adam, AdamW
  double beta2 = 0.999;   // Adam, AdamW
  double alpha = 0.99;    // RMSprop
  double rho = 0.9;       // Adadelta
  double eps = 1e-8;      // All but SGD
  double clip_norm = 0;   // As clip_grad_norm_ before each step. 0 does not clip.
  Schedule schedule;
};

}  // namespace hfta::fused
