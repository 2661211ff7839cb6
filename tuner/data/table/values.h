#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tuner/data/table/table.h"

namespace hfta::tuner {

// What a column's cells mean: numbers, or indices into `categories`. NaN is a missing value.
struct Column {
  std::string name;   // Empty if it has none.
  size_t number = 0;  // Its place in the file, from 1.
  std::vector<double> values;
  std::vector<std::string> categories;  // Sorted. Empty for numbers.
  std::optional<DateOrder> dates;       // If the numbers are days. kAuto if their spelling needed no order.

  [[nodiscard]] ColumnUse use() const {
    return dates ? ColumnUse::kDate : categories.empty() ? ColumnUse::kNumber : ColumnUse::kCategory;
  }
  // How many of a model's inputs it becomes.
  [[nodiscard]] int64_t inputs() const { return std::max<int64_t>(1, std::ssize(categories)); }
  [[nodiscard]] size_t missing() const;
};

// The text of a number that is a category, so that 1 and 1.0 are the same one.
[[nodiscard]] std::string level_of(double number);

// Turns a column's numbers into categories, in numeric order.
void make_levels(Column& column);

// The different values that are not missing, in rising order.
[[nodiscard]] std::vector<double> distinct_values(std::vector<double> values);

// Stored fingerprints depend on this.
[[nodiscard]] uint64_t hash_value(uint64_t hash, double value);

// Reads the columns of one table, which must outlive it, and adds to the table's notices.
class ColumnReader {
 public:
  // `decimal` is the setting. Without it, the cells decide the decimal mark, and `expects_commas` breaks a tie.
  ColumnReader(Table& table, std::optional<char> decimal, bool expects_commas = false);

  // Numbers if its cells are numbers, and categories if they are text. Throws InputError for a few stray texts among
  // numbers, which are more likely typos than categories.
  [[nodiscard]] Column read(const TextColumn& column);

  // Throws InputError at the first cell that is neither missing nor a number. `fix` replaces the usual advice.
  [[nodiscard]] Column read_numbers(const TextColumn& column, std::string_view fix = {});

  [[nodiscard]] Column read_categories(const TextColumn& column);

  // Categories too, but by their values if the cells are all numbers.
  [[nodiscard]] Column read_levels(const TextColumn& column);

  [[nodiscard]] bool has_decimal_commas() const { return comma_votes_ > 0; }

 private:
  char decimal_mark(const TextColumn& column);

  Table& table_;
  std::optional<char> decimal_;
  int64_t comma_votes_ = 0;  // Cells that need a decimal comma less those that need a point, in the first rows.
};

// Whether every cell is a number or missing.
[[nodiscard]] bool holds_only_numbers(const Cells& cells);

// Adds notices for a column's categories that may be typos: those in at most `rare_rows` rows, and pairs that differ
// only in letter case or punctuation. They are never merged, since they may really differ.
void note_misspellings(Table& table, const TextColumn& text, const Column& column, size_t rare_rows);

}  // namespace hfta::tuner
