#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "fused/core/task.h"
#include "fused/fuser.h"
#include "storage/records.h"
#include "tuner/data/dataset.h"
#include "tuner/sweep/trial_settings.h"

// Where a trial's parameters meet models/ and fused/. To add a model, add a row to the table in networks.cpp.
namespace hfta::tuner {

// A trial's model, at its starting weights, with its losses. The data must be of the kind that the model takes.
// Throws std::invalid_argument if its sizes do not fit each other or the data.
[[nodiscard]] fused::Task build_task(const TrialSettings& trial, const TaskShape& shape);

[[nodiscard]] fused::Recipe make_recipe(const Sweep& sweep, const search::Params& params, int64_t repeat,
                                        TaskShape shape, int64_t steps_per_epoch);

// Throws InputError if some model cannot be built for this data in any of a sample of its trials. Call it before
// anything trains, since it draws from LibTorch's generator.
void check_models(const Sweep& sweep, const TaskShape& shape);

// What a run records at every epoch: train_loss, val_loss, and the metrics of the task and of the model.
[[nodiscard]] std::vector<std::string> metric_names(const Sweep& sweep, TaskKind kind);

// The metrics of one slot's result from fused::Array::evaluate, with names that start with `prefix`, as in "val_".
[[nodiscard]] storage::Metrics name_metrics(const Sweep& sweep, TaskKind kind, const std::string& prefix,
                                            std::span<const double> outputs, double target_scale);

}  // namespace hfta::tuner
