#pragma once

#include "tuner/study/options.h"

namespace hfta::tuner {

struct PredictRequest {
  std::string file;                 // The table to predict for.
  std::optional<std::string> name;  // Of the sweep. Default: the newest.
  std::string output = "-";         // A file, or standard output.
  std::optional<int64_t> trial;     // Default: the winner.
  std::optional<int64_t> run;       // Default: the mean of all its folds and repeats.
  std::vector<std::string> keep;    // Columns to copy from the table.
  bool refit = false;               // Trains the trial again on all the sweep's rows first.
  std::optional<std::string> save;  // A file for the weights of that.
};

// Writes a trial's predictions as CSV. It only reads the database. The options' overrides may say how the table is
// written. Throws InputError if the table does not suit the model, or the model's code has changed.
void predict_table(const PredictRequest& request, const StudyOptions& options);

}  // namespace hfta::tuner
