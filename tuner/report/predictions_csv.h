#pragma once

#include <ATen/core/Tensor.h>

#include <string>

#include "tuner/data/table/new_rows.h"

namespace hfta::tuner {

// A line for each row: its line in the file, the kept columns, the prediction, and any classes' probabilities.
// `predictions` are as tuner/task/prediction.h gives them. A row for which those are not finite has empty cells.
[[nodiscard]] std::string predictions_csv(const NewRows& rows, const at::Tensor& predictions);

}  // namespace hfta::tuner
