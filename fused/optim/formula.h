#pragma once

#include <array>
#include <cstdint>

#include "fused/optim/settings.h"

namespace hfta::fused {

// The arithmetic of an update. Trials fuse if they have the same formula: Adam and AdamW differ only in coefficients.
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

[[nodiscard]] Formula formula_of(OptimizerKind kind);

// Indices of the coefficients above.
enum Coefficient { kClip, kDecay, kShrink, kRate, kEps, kKeepFirst, kGainFirst, kKeepSecond, kGainSecond };

template <typename T>
using Coefficients = std::array<T, kGainSecond + 1>;

// The coefficients, with no clipping, for a trial that has taken `steps_done` steps and a weight that had a gradient
// in `updates_done` of them.
[[nodiscard]] Coefficients<double> coefficients_of(const OptimizerSettings& settings, int64_t steps_done,
                                                   int64_t updates_done);

}  // namespace hfta::fused
