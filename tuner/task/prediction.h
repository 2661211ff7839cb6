#pragma once

#include <ATen/core/Tensor.h>

#include "storage/records.h"
#include "tuner/data/table/columns.h"
#include "tuner/task/model_file.h"

// Predictions for a table's rows are float64 [rows, outputs]: the classes' probabilities, or the amount in the target's
// units. The trial's own module computes them, on the CPU and in float32. These throw InputError if the weights do not
// fit the model's code.
namespace hfta::tuner {

// The weighted mean of the models', for `columns` whose inputs have values.
[[nodiscard]] at::Tensor predict(const ModelSet& set, const Columns& columns);

// One model's, for rows that have been through its own preprocessing.
[[nodiscard]] at::Tensor predict(const Sweep& sweep, const TrainedModel& model, const at::Tensor& features);

// Every metric of the task but a regression's loss, with names that start with `prefix`. `truth` is float64 [rows]: the
// classes' indices, or the amounts.
[[nodiscard]] storage::Metrics score_predictions(const at::Tensor& predictions, const at::Tensor& truth,
                                                 const std::string& prefix);

}  // namespace hfta::tuner
