#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "tuner/data/core/loaded_data.h"
#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// A table, arrays, images or text, read, checked and split. It depends on the settings and the files' contents alone.
// Thread-safe.
class Dataset {
 public:
  // Throws InputError for any mistake in the file or the settings.
  explicit Dataset(const DataSettings& settings);
  explicit Dataset(std::shared_ptr<const LoadedData> loaded) : data_(std::move(loaded)) {}

  [[nodiscard]] const TaskShape& shape() const { return data_->shape; }
  [[nodiscard]] TaskKind task() const { return shape().kind; }
  [[nodiscard]] int64_t inputs() const { return shape().inputs(); }
  [[nodiscard]] int64_t outputs() const { return shape().outputs; }
  [[nodiscard]] int64_t folds() const { return data_->folds; }  // 1 without cross-validation.
  [[nodiscard]] bool has_test() const { return data_->has_test; }
  [[nodiscard]] bool is_in_order() const { return data_->is_in_order; }  // Whether a table's split is.
  // The most memory that making all folds there takes.
  [[nodiscard]] int64_t bytes(c10::Device device) const {
    return device.is_cpu() && data_->folds_share_host_memory ? 0 : data_->bytes;
  }

  // One line for the user: the file, its size, the task and whether it was inferred, and the split.
  [[nodiscard]] const std::string& description() const { return data_->description; }
  // Whatever else the user should know, such as columns that were left out. Each is one line.
  [[nodiscard]] const std::vector<std::string>& notices() const { return data_->notices; }
  // The same for what is likely to make the scores mislead.
  [[nodiscard]] const std::vector<std::string>& warnings() const { return data_->warnings; }
  // Empty unless it is a table.
  [[nodiscard]] const std::vector<ColumnDecision>& columns() const { return data_->columns; }
  [[nodiscard]] const std::vector<std::string>& classes() const { return data_->classes; }
  // 16 hex digits that change with any value that a model sees, but not when a table is only saved another way.
  [[nodiscard]] const std::string& fingerprint() const { return data_->fingerprint; }

  // Takes time linear in the data's size: keep the result. 0 <= index < folds().
  [[nodiscard]] Fold fold(int64_t index, c10::Device device = c10::kCPU) const;

  // For a table or tensors: the same with one fold, which trains on every row and has none to score.
  [[nodiscard]] Dataset unsplit() const;

 private:
  std::shared_ptr<const LoadedData> data_;
};

}  // namespace hfta::tuner
