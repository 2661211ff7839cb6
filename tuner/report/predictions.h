#pragma once

#include <ATen/core/Tensor.h>

#include <string>

#include "tuner/data/table/new_rows.h"

namespace hfta::tuner {

// Throws InputError if the name asks for a format that predictions cannot be written in.
void check_predictions_name(const std::string& name);

// The bytes of a file in the format that its name asks for, which by default is CSV. Each row has its line in the
// table, the kept columns, the prediction, and any classes' probabilities. `predictions` are as tuner/task/prediction.h
// gives them. A row for which those are not finite has no values.
[[nodiscard]] std::string predictions_file(const NewRows& rows, const at::Tensor& predictions, const std::string& name);

}  // namespace hfta::tuner
