#pragma once

#include <cstdint>
#include <vector>

#include "tuner/data/columns.h"
#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// Indices of rows, ascending. Each row is in exactly one of the three.
struct FoldRows {
  std::vector<int64_t> train;
  std::vector<int64_t> validation;
  std::vector<int64_t> test;
};

// A random division of a table's rows. For classification, each class gets its share of each part to within a row.
// The test rows are drawn first, so they stay the same when `validation` or `folds` changes.
class Split {
 public:
  // Throws InputError if a part that the settings ask for would have no rows.
  Split(const Columns& columns, const DataSettings& settings);

  [[nodiscard]] int64_t folds() const { return folds_; }
  [[nodiscard]] FoldRows rows(int64_t fold) const;

 private:
  int64_t folds_;
  std::vector<int64_t> parts_;  // For each row, the fold that validates on it, or a negative mark.
};

}  // namespace hfta::tuner
