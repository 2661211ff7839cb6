#pragma once

#include "tuner/data/table/new_rows.h"
#include "tuner/study/options.h"
#include "tuner/task/model_file.h"

namespace hfta::tuner {

struct PredictRequest {
  std::string file;                  // The table to predict for.
  std::optional<std::string> name;   // Of the sweep. Default: the newest.
  std::optional<std::string> model;  // An exported file, in place of the database.
  std::string output = "-";          // A file, or standard output.
  std::optional<int64_t> trial;      // Default: the ensemble, or else the winner.
  std::optional<int64_t> run;        // Default: the mean of all its folds and repeats.
  std::vector<std::string> keep;     // Columns to copy from the table.
  bool refit = false;                // Trains the trial again on all the sweep's rows first.
  std::optional<std::string> save;   // A file for the weights of that.
};

struct Predictions {
  NewRows rows;
  at::Tensor values;        // As tuner/task/prediction.h gives them.
  storage::Metrics scores;  // On the rows that have a label.
  int64_t labelled = 0;
};

// Throws InputError if the file has no built-in model of a table.
[[nodiscard]] ModelSet load_table_model(const std::filesystem::path& file);

// Says its notes. Of the options, it takes the overrides that say how the table is written, and the memory.
[[nodiscard]] Predictions predict_file(const ModelSet& set, const std::string& file,
                                       const std::vector<std::string>& keep, const StudyOptions& options);

// The same for a table in memory, as CSV in UTF-8. `name` stands for it in messages.
[[nodiscard]] Predictions predict_csv(const ModelSet& set, std::string csv, const std::string& name,
                                      const StudyOptions& options);

// Writes the predictions, and says their scores if the table has labels. It only reads the database. The options'
// overrides may say how the table is written. Throws InputError if the table does not suit the model, or the model's
// code has changed.
void predict_table(const PredictRequest& request, const StudyOptions& options);

}  // namespace hfta::tuner
