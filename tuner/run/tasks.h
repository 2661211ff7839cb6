#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "fused/fuser.h"
#include "storage/records.h"
#include "tuner/sweep/trial_settings.h"

// Where a trial's parameters meet models/ and fused/. To add a model, add a row to the table in tasks.cpp.
namespace hfta::tuner {

// What the data asks of a model.
struct TaskShape {
  TaskKind kind = TaskKind::kClassification;
  int64_t inputs = 0;
  int64_t outputs = 0;
};

[[nodiscard]] fused::Recipe make_recipe(const TrialSettings& trial, const TaskShape& shape, int64_t steps_per_epoch);

// What a run records at every epoch: train_loss, val_loss and the task's own metrics.
[[nodiscard]] std::vector<std::string> metric_names(TaskKind kind);

// The metrics of one slot's result from fused::Array::evaluate, with names that start with `prefix`, as in "val_".
[[nodiscard]] storage::Metrics name_metrics(TaskKind kind, const std::string& prefix, std::span<const double> outputs,
                                            double target_scale);

}  // namespace hfta::tuner
