#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// Where rows come from: the data that is split, or files that hold a whole part.
enum class Origin : uint8_t { kMain, kValidation, kTest };

using RowCounts = std::map<Origin, int64_t>;

// Indices of rows, ascending. Each row is in exactly one of the three, except that a fold in order lacks the rows after
// its validation rows.
struct FoldRows {
  std::vector<int64_t> train;
  std::vector<int64_t> validation;
  std::vector<int64_t> test;
};

// Divides rows into training, validation and test parts: at random, stratified by class; by group; or in order. The
// test rows are drawn first, so they stay the same when `validation` or `folds` changes.
class Split {
 public:
  // Only the rows of Origin::kMain are divided; those of other origins are numbered after them. `classes` has each
  // row's class and `keys` its value of `group_by` or `order_by`, or they are empty. Throws InputError if a part would
  // have no rows.
  Split(RowCounts counts, std::span<const double> classes, const DataSettings& settings,
        std::span<const double> keys = {});

  [[nodiscard]] int64_t folds() const { return folds_; }
  [[nodiscard]] FoldRows rows(int64_t fold) const;
  // "713 to train, 178 to validate"
  [[nodiscard]] std::string describe() const;

 private:
  void assign_rows(std::span<const double> classes, uint64_t seed, int64_t test, int64_t validation);
  void assign_groups(std::span<const double> classes, std::span<const double> keys, const DataSettings& settings,
                     int64_t test, int64_t validation);

  int64_t folds_;
  bool in_order_;
  std::string method_text_;     // For `describe`.
  std::vector<int64_t> parts_;  // For each row, the fold that validates on it, or a negative mark.
};

}  // namespace hfta::tuner
