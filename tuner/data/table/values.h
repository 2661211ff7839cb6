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
  Notation notation;
  bool is_embedded = false;  // Its categories are one input, which numbers them, and not one input each.
  std::optional<std::pair<double, double>> known_range;  // For new rows: its least and most in the sweep's table.
  std::vector<std::string> parts;                        // See parts.h.

  [[nodiscard]] ColumnUse use() const {
    return dates ? ColumnUse::kDate : categories.empty() ? ColumnUse::kNumber : ColumnUse::kCategory;
  }
  // How many of a model's inputs it becomes.
  [[nodiscard]] int64_t inputs() const {
    return (categories.empty() || is_embedded ? 1 : std::ssize(categories)) + std::ssize(parts);
  }
  [[nodiscard]] size_t missing() const;
  [[nodiscard]] std::string label() const { return TextColumn{name, number}.label(); }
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
  // The settings must outlive it too. If they give no decimal mark, the cells do, and `expects_commas` breaks a tie.
  ColumnReader(Table& table, const DataSettings& settings, bool expects_commas = false);

  // Numbers if its cells are numbers, and categories if they are text. Throws InputError for a few stray texts among
  // numbers, which are more likely typos than categories.
  [[nodiscard]] Column read(const TextColumn& column);

  // Throws InputError at the first cell that is neither missing nor a number. `fix` replaces the usual advice.
  [[nodiscard]] Column read_numbers(const TextColumn& column, std::string_view fix = {});

  [[nodiscard]] Column read_categories(const TextColumn& column);

  // Categories too, but by their values if the cells are all numbers.
  [[nodiscard]] Column read_levels(const TextColumn& column);

  // Whether a cell among categories has no value.
  [[nodiscard]] bool is_absent(std::string_view cell) const;

  [[nodiscard]] bool has_decimal_commas() const { return comma_votes_ > 0; }

 private:
  char decimal_mark(const TextColumn& column);

  Table& table_;
  const DataSettings& settings_;
  int64_t comma_votes_ = 0;  // Cells that need a decimal comma less those that need a point, in the first rows.
};

// Whether every cell is a number or missing.
[[nodiscard]] bool holds_only_numbers(const Cells& cells);

}  // namespace hfta::tuner
