#pragma once

#include <string>
#include <vector>

#include "tuner/data/table.h"

namespace hfta::tuner {

// What a column's cells mean: numbers, or indices into `categories`. NaN is a missing value.
struct Column {
  std::string name;   // Empty if it has none.
  size_t number = 0;  // Its place in the file, from 1.
  std::vector<double> values;
  std::vector<std::string> categories;  // Sorted. Empty for numbers.
};

// Reads the columns of one table, which must outlive it, and adds to the table's notices.
class ColumnReader {
 public:
  explicit ColumnReader(Table& table);

  // Numbers if its cells are numbers, and categories if they are text. Throws InputError for a few stray texts among
  // numbers, which are likelier a slip than a category.
  [[nodiscard]] Column read(const TextColumn& column);

  // Throws InputError at the first cell that is neither missing nor a number, with `fix` as the way out.
  [[nodiscard]] Column read_numbers(const TextColumn& column, std::string_view fix);

  [[nodiscard]] Column read_categories(const TextColumn& column);

 private:
  char decimal_mark(const TextColumn& column);

  Table& table_;
  int64_t comma_lead_ = 0;  // Cells that need a decimal comma less those that need a point, in the first rows.
};

// Whether every cell is a number or missing.
[[nodiscard]] bool holds_only_numbers(const Cells& cells);

}  // namespace hfta::tuner
