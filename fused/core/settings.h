#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "fused/core/portable.h"

namespace hfta::fused {

// Scales the learning rate, as PyTorch's StepLR, ExponentialLR, CosineAnnealingLR, LinearLR and OneCycleLR do. Warm-up
// moves at every step, and multiplies the rest.
struct Schedule {
  enum class Kind { kConstant, kStep, kExponential, kCosine, kLinear, kOneCycle };

  Kind kind = Kind::kConstant;
  int64_t steps_per_epoch = 1;
  int64_t epochs = 1;        // Cosine, linear and one-cycle span this many.
  int64_t step_size = 1;     // Step: epochs between two decays.
  double gamma = 1;          // Step and exponential: the factor of one decay.
  double warmup_epochs = 0;  // The rate rises in a line over these, from one step's share of it.
  bool by_step = false;  // Cosine and linear move at every step, from the end of the warm-up, and not once an epoch.
  double floor = 0;      // The factor at which those two end.

  // The factor for the step that follows `steps_done` steps.
  [[nodiscard]] HFTA_DEVICE double factor(int64_t steps_done) const {
    const double warmup_steps = warmup_epochs * static_cast<double>(steps_per_epoch);
    const double warmth = warmup_steps > 0 ? std::min(1.0, static_cast<double>(steps_done + 1) / warmup_steps) : 1;
    const int64_t epoch = steps_done / steps_per_epoch;
    if (kind == Kind::kStep) {
      return warmth * std::pow(gamma, static_cast<double>(epoch / step_size));  // NOLINT(bugprone-integer-division)
    }
    if (kind == Kind::kExponential) return warmth * std::pow(gamma, static_cast<double>(epoch));
    if (kind == Kind::kConstant) return warmth;

    const auto step = static_cast<double>(steps_done);
    const double steps = static_cast<double>(epochs) * static_cast<double>(steps_per_epoch);
    if (kind == Kind::kOneCycle) {
      const double top = 0.3 * steps - 1;
      return warmth * (step < top ? towards(1, 1 / 25.0, cosine(step, top))
                                  : towards(1 / 25e4, 1, cosine(step - top, steps - 1 - top)));
    }
    const double done = by_step ? std::max(0.0, step - warmup_steps) : static_cast<double>(epoch);
    const double span = by_step ? std::max(1.0, steps - warmup_steps) : static_cast<double>(epochs);
    return warmth * towards(floor, 1, kind == Kind::kCosine ? cosine(done, span) : 1 - done / span);
  }

 private:
  // Falls from 1 to 0 over the span.
  static HFTA_DEVICE double cosine(double done, double span) {
    return (1 + std::cos(std::numbers::pi * done / span)) / 2;
  }
  static HFTA_DEVICE double towards(double end, double start, double left) { return end + (start - end) * left; }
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

// Of one group of matrices, as torch.optim.Muon has them.
struct MuonSettings {
  // The iteration that brings an update's singular values near to 1.
  struct NewtonSchulz {
    double a = 0, b = 0, c = 0;
    double eps = 0;
    int64_t steps = 0;

    auto operator<=>(const NewtonSchulz&) const = default;
  };

  double lr = 0;
  double weight_decay = 0;
  double momentum = 0;
  bool nesterov = false;
  bool matches_adamw = false;  // Whether `adjust_lr_fn` is "match_rms_adamw".
  NewtonSchulz iteration;
};

}  // namespace hfta::fused
