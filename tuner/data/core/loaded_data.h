#pragma once

#include <c10/util/accumulate.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "tuner/data/core/rows.h"
#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// What became of one column of a table, for the user.
struct ColumnDecision {
  int64_t number = 0;  // Its place in the file, from 1.
  std::string name;    // Empty if it has none.
  std::string use;     // "target", or a word that `columns` takes: "number", "category", "date" or "ignore".
  int64_t inputs = 0;
  int64_t missing = 0;  // Rows with no value in it.
  std::string detail;   // Its range, its categories, or why it is left out.
};

// What a model that embeds a table's inputs must know of one fold's training rows. All values are standardised.
struct TableEncoding {
  struct Input {
    int64_t categories = 0;         // If above 0, the input numbers them from 1, and is 0 for none.
    std::vector<double> quantiles;  // Rising, from the least value to the most. Empty if it has only two values.
    std::vector<std::pair<double, double>> splits;  // The values around each, best first.

    // Rising: those of up to `bins` even bins, and the sides of the best `most_splits`.
    [[nodiscard]] std::vector<double> edges(int64_t bins, int64_t most_splits) const;
  };

  std::vector<Input> inputs;
  double target_origin = 0;  // Of an amount: where 0 lies, or its least value if that is negative.
  double target_most = 0;
  uint64_t hash = 0;  // Of all that.
};

// The inputs and outputs that a model needs for this data.
struct TaskShape {
  TaskKind kind = TaskKind::kClassification;
  // Of one row of a batch: [inputs], [channels, height, width], [points, 3] or [tokens].
  std::vector<int64_t> row;
  int64_t outputs = 0;                            // The number of classes or of tokens, or 1.
  bool labels_points = false;                     // Whether each point of a cloud has a class.
  double labelled_share = 1;                      // Of a row's tokens. The others have the label -100.
  std::vector<double> class_weights;              // For the training loss. Empty if all are 1.
  bool needs_outputs = false;                     // Whether an evaluation ends with the model's output for each row.
  std::shared_ptr<const TableEncoding> encoding;  // Unlike the rest, it is that of one fold: see Fold.

  [[nodiscard]] int64_t inputs() const { return c10::multiply_integers(row); }
};

// One way to divide the rows. All three parts are standardised with the statistics of `train`.
struct Fold {
  Rows train;
  Rows validation;
  Rows test;                // The same rows in every fold. There may be none.
  double target_scale = 1;  // An error in `targets` times this is an error in the target's own units.
  // JSON that says how a row becomes a model's input, and its output a class or a number: see docs/data.md.
  std::string preprocessing;
  std::shared_ptr<const TableEncoding> encoding;  // With DataSettings::is_embedded.
};

// What the loader of a table, of arrays or of text returns. Dataset wraps it, and its functions document these fields.
struct LoadedData {
  TaskShape shape;
  int64_t folds = 1;
  bool has_test = false;
  bool is_in_order = false;
  int64_t bytes = 0;
  bool folds_share_host_memory = false;  // Whether making a fold on the CPU copies nothing large.
  std::string description;
  std::vector<std::string> notices;
  std::vector<std::string> warnings;
  std::vector<ColumnDecision> columns;
  std::vector<std::string> classes;
  std::string fingerprint;
  std::function<Fold(int64_t index, c10::Device device)> fold;
  std::function<LoadedData()> unsplit;
};

}  // namespace hfta::tuner
