#pragma once

#include <optional>
#include <string>
#include <vector>

#include "search/trial.h"
#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// A metric that a sweep with data can rank by.
struct MetricSpec {
  std::string name;
  search::Goal goal = search::Goal::kMinimize;  // The way that is better.
  std::optional<TaskKind> task;                 // Empty if every task has it.
  // It is no mean over batches, but needs the model's output for every row. It is measured only if a sweep names it.
  bool needs_outputs = false;
};

inline const std::vector<MetricSpec> kMetrics = {
    {"train_loss"},
    {"val_loss"},
    {"val_accuracy", search::Goal::kMaximize, TaskKind::kClassification},
    {"val_rmse", search::Goal::kMinimize, TaskKind::kRegression},
    {"val_mae", search::Goal::kMinimize, TaskKind::kRegression},
    {"val_energy_distance", search::Goal::kMinimize, TaskKind::kGeneration},
    {"val_balanced_accuracy", search::Goal::kMaximize, TaskKind::kClassification, true},
    {"val_f1", search::Goal::kMaximize, TaskKind::kClassification, true},
    {"val_auc", search::Goal::kMaximize, TaskKind::kClassification, true},
    {"val_r2", search::Goal::kMaximize, TaskKind::kRegression, true},
};

struct Sweep;

// Those that need outputs and that the sweep asks for, in the order above. A metric of the user's replaces one of ours
// that has its name.
[[nodiscard]] std::vector<std::string> output_metrics(const Sweep& sweep, TaskKind task);

}  // namespace hfta::tuner
