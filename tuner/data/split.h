#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "tuner/data/blocks.h"
#include "tuner/data/table/columns.h"
#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// Indices of rows, ascending. Each row is in exactly one of the three, except that a fold in order lacks the rows after
// its validation rows.
struct FoldRows {
  std::vector<int64_t> train;
  std::vector<int64_t> validation;
  std::vector<int64_t> test;
};

// A division of rows: at random, where each class gets its share of each part to within a row; by group; or in order.
// The test rows are drawn first, so they stay the same when `validation` or `folds` changes.
class Split {
 public:
  // Throws InputError if a part that the settings ask for would have no rows.
  // Only the main rows are divided, and `classes` is empty or has theirs. Those of other origins are numbered after
  // them. The same holds for `keys`, which are Columns::split_keys.
  Split(RowCounts counts, std::span<const double> classes, const DataSettings& settings,
        std::span<const double> keys = {});
  Split(const Columns& columns, const DataSettings& settings);

  [[nodiscard]] int64_t folds() const { return folds_; }
  [[nodiscard]] FoldRows rows(int64_t fold) const;
  // "713 to train, 178 to validate"
  [[nodiscard]] std::string describe() const;

 private:
  void deal_rows(std::span<const double> classes, uint64_t seed, int64_t test, int64_t validation);
  void deal_blocks(Blocks blocks, const DataSettings& settings, int64_t test, int64_t validation);

  int64_t folds_;
  bool in_order_;
  std::string manner_;          // For `describe`.
  std::vector<int64_t> parts_;  // For each row, the fold that validates on it, or a negative mark.
};

}  // namespace hfta::tuner
