#pragma once

#include "fused/core/task.h"
#include "tuner/data/dataset.h"
#include "tuner/sweep/trial_settings.h"

namespace hfta::tuner {

// A trial's model, at its starting weights, with its losses. The data must be of the kind that the model takes.
// Throws std::invalid_argument if its sizes do not fit each other or the data.
[[nodiscard]] fused::Task build_task(const TrialSettings& trial, const TaskShape& shape);

}  // namespace hfta::tuner
