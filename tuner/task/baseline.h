#pragma once

#include <optional>
#include <string>

#include "storage/records.h"
#include "tuner/data/dataset.h"
#include "tuner/sweep/sweep.h"

namespace hfta::tuner {

// A model that ignores its inputs: it gives every row the training rows' shares of the classes, or their mean.
struct Baseline {
  std::string description;   // "the most common class" or "the mean"
  storage::Metrics metrics;  // "val_accuracy", "test_rmse" and so on, each the mean over the folds.
};

// It has every metric of the task, whether or not the sweep measures it, but no `train_loss`, and no loss or metric
// that is the user's own code. There is none for generation, or if the sweep measures only the user's own.
// Takes time linear in the data's size.
[[nodiscard]] std::optional<Baseline> trivial_baseline(const Sweep& sweep, const Dataset& dataset);

}  // namespace hfta::tuner
