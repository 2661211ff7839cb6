#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tuner/data/column_decision.h"
#include "tuner/data/rows.h"
#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// What the data asks of a model.
struct TaskShape {
  TaskKind kind = TaskKind::kClassification;
  // Of one row of a batch: [inputs], [channels, height, width], [points, 3] or [tokens].
  std::vector<int64_t> row;
  int64_t outputs = 0;                // The number of classes or of tokens, or 1.
  bool labels_points = false;         // Whether each point of a cloud has a class.
  double labelled_share = 1;          // Of a row's tokens. The others have the label -100.
  std::vector<double> class_weights;  // For the training loss. Empty if all are 1.
  bool needs_outputs = false;         // Whether an evaluation ends with the model's output for each row.

  [[nodiscard]] int64_t inputs() const;
};

struct Columns;
[[nodiscard]] TaskShape shape_of_columns(const Columns& columns);

// One way to divide the rows. All three parts are standardised with the statistics of `train`.
struct Fold {
  Rows train;
  Rows validation;
  Rows test;                // The same rows in every fold. There may be none.
  double target_scale = 1;  // An error in `targets` times this is an error in the target's own units.
  // JSON that says how a row becomes a model's input, and its output a class or a number: see docs/data.md.
  std::string preprocessing;
};

struct Source;

// A table, arrays, images or text, read, checked and split. It depends on the settings and the files' contents alone.
// Thread-safe.
class Dataset {
 public:
  // Throws InputError for any mistake in the file or the settings.
  explicit Dataset(const DataSettings& settings);
  explicit Dataset(std::shared_ptr<const Source> source) : source_(std::move(source)) {}

  [[nodiscard]] const TaskShape& shape() const;  // The same in every fold.
  [[nodiscard]] TaskKind task() const { return shape().kind; }
  [[nodiscard]] int64_t inputs() const { return shape().inputs(); }
  [[nodiscard]] int64_t outputs() const { return shape().outputs; }
  [[nodiscard]] int64_t folds() const;  // 1 without cross-validation.
  [[nodiscard]] bool has_test() const;
  // The most memory that making all folds there takes.
  [[nodiscard]] int64_t bytes(c10::Device device) const;

  // One line for the user: the file, its size, the task and whether it was inferred, and the split.
  [[nodiscard]] const std::string& description() const;
  // Whatever else the user should know, such as columns that were left out. Each is one line.
  [[nodiscard]] const std::vector<std::string>& notices() const;
  // The same for what is likely to make the scores mislead.
  [[nodiscard]] const std::vector<std::string>& warnings() const;
  // Empty unless it is a table.
  [[nodiscard]] const std::vector<ColumnDecision>& columns() const;
  [[nodiscard]] const std::vector<std::string>& classes() const;
  // 16 hex digits that change with any value that a model sees, but not when a table is only saved another way.
  [[nodiscard]] const std::string& fingerprint() const;

  // Takes time linear in the data's size: keep the result. 0 <= index < folds().
  [[nodiscard]] Fold fold(int64_t index, c10::Device device = c10::kCPU) const;

  // For a table: the same with one fold, which trains on every row and has none to score.
  [[nodiscard]] Dataset unsplit() const;

 private:
  std::shared_ptr<const Source> source_;
};

}  // namespace hfta::tuner
