#pragma once

#include <ATen/core/Tensor.h>

#include <string>

#include "tuner/data/table/new_rows.h"
#include "tuner/report/query.h"

// Results as CSV.
namespace hfta::tuner {

// Quoted as RFC 4180 says. Numbers read back exactly. A text that a spreadsheet would take for a formula gets an
// apostrophe in front; one that is only signs or a signed number, such as the classes "+" and "-1", does not.
[[nodiscard]] std::string csv_cell(const search::Value& value);

// A header of the fields' names, and a line per trial.
[[nodiscard]] std::string leaderboard_csv(const Leaderboard& leaderboard, const Selection& selection);

// A line for each row: its line in the file, the kept columns, the prediction, and any classes' probabilities.
// `predictions` are as tuner/task/prediction.h gives them. A row for which those are not finite has empty cells.
[[nodiscard]] std::string predictions_csv(const NewRows& rows, const at::Tensor& predictions);

}  // namespace hfta::tuner
