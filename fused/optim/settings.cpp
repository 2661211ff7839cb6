#include "fused/optim/settings.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace hfta::fused {
namespace {

double decay(const Schedule& schedule, int64_t epoch) {
  switch (schedule.kind) {
    case Schedule::Kind::kStep:
      return std::pow(schedule.gamma, epoch / schedule.step_size);  // NOLINT(bugprone-integer-division): whole steps
    case Schedule::Kind::kExponential:
      return std::pow(schedule.gamma, epoch);
    case Schedule::Kind::kCosine:
      return (1 + std::cos(std::numbers::pi * static_cast<double>(epoch) / static_cast<double>(schedule.epochs))) / 2;
    case Schedule::Kind::kConstant:
      break;
  }
  return 1;
}

}  // namespace

double Schedule::factor(int64_t steps_done) const {
  const double warmup_steps = warmup_epochs * static_cast<double>(steps_per_epoch);
  const double warmth = warmup_steps > 0 ? std::min(1.0, static_cast<double>(steps_done + 1) / warmup_steps) : 1;
  return warmth * decay(*this, steps_done / steps_per_epoch);
}

}  // namespace hfta::fused
