#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tuner/data/core/loaded_data.h"
#include "tuner/data/table/table.h"
#include "tuner/data/table/values.h"
#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// A parsed table's inputs and target, before they are split or standardised. All columns have one length.
struct Columns {
  std::vector<Column> inputs;  // At least one.
  Column target;               // Has categories if the task is classification. No value is missing.
  bool has_header = false;
  std::vector<std::string> notices;
  std::vector<std::string> warnings;
  RowCounts added;   // Of the validation and test files, whose rows come last, in that order.
  size_t width = 0;  // The number of the table's last column.
  bool has_decimal_commas = false;
  std::vector<ColumnDecision> decisions;  // For every column of the table.
  std::vector<double> split_keys;  // Each row's group, numbered as they first appear, or its value of `order_by`.
  std::optional<std::string> time_column;  // The dates that the rows were found to follow. They are the split's keys.
  std::vector<uint64_t> row_hashes;        // To find duplicate rows. Identifiers and ignored columns do not count.

  [[nodiscard]] size_t rows() const { return target.values.size(); }
  [[nodiscard]] TaskKind task() const {
    return target.categories.empty() ? TaskKind::kRegression : TaskKind::kClassification;
  }
};

// Reads the text of the file that the settings name, and any validation and test files. Every row or column that is
// left out, and every doubtful guess, has a notice. Throws InputError, with the line, the cause and the fix, for what
// cannot be read.
[[nodiscard]] Columns parse_columns(std::string_view text, const DataSettings& settings);

// 16 hex digits from the values alone.
[[nodiscard]] std::string fingerprint(const Columns& columns);

// What `columns` in the settings says, by a column's number. Throws InputError if it names no input.
[[nodiscard]] std::map<size_t, ColumnUse> chosen_uses(const Table& table, size_t target, const DataSettings& settings);

// Decides what each column but the target is, and fills in what `columns` says of them. Its target is already read.
// Empties the table's cells as it goes, and adds to its notices. Throws InputError if no input is left.
void read_inputs(Table& table, ColumnReader& reader, const DataSettings& settings, Columns& columns);

}  // namespace hfta::tuner
