#pragma once

#include "fused/core/recipe.h"
#include "tuner/sweep/trial_settings.h"

namespace hfta::tuner {

// Gives a recipe all that the trial's parameters say of its optimizers and schedule.
void add_optimizers(fused::Recipe& recipe, const Sweep& sweep, const TrialSettings& trial, TaskKind task,
                    int64_t steps_per_epoch);

// Whether the trial needs what only a model with one optimizer can have.
[[nodiscard]] bool needs_one_optimizer(const TrialSettings& trial);

}  // namespace hfta::tuner
