#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/base/error.h"
#include "tuner/data/core/split.h"
#include "tuner/data/table/cells.h"
#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// The texts of one column, in a single buffer.
class Cells {
 public:
  void push_back(std::string_view cell);
  // Adds empty cells until there are that many.
  void pad(size_t rows) { ends_.resize(rows + 1, ends_.back()); }
  // Leaves out the rows that are marked.
  void remove(const std::vector<bool>& rows);

  // Replaces each cell by what `change` makes of it.
  template <typename Change>
  void rewrite(const Change& change) {
    Cells changed;
    for (size_t row = 0; row < size(); ++row) changed.push_back(change((*this)[row]));
    *this = std::move(changed);
  }

  [[nodiscard]] size_t size() const { return ends_.size() - 1; }
  [[nodiscard]] bool all_empty() const { return text_.empty(); }
  [[nodiscard]] std::string_view operator[](size_t row) const {
    return {text_.data() + ends_[row], ends_[row + 1] - ends_[row]};
  }

 private:
  std::string text_;
  std::vector<uint32_t> ends_ = {0};
};

// How a column writes its numbers.
struct Notation {
  std::string unit;               // After each, in the form that `unit_of` gives.
  std::vector<double> sentinels;  // They stand for no value.
};

struct TextColumn {
  std::string name;   // Empty if it has none.
  size_t number = 0;  // Its place in the file, from 1.
  Cells cells;
  Notation notation;  // What has been taken out of the cells.

  // `column "age"` or `column 5`, for messages.
  [[nodiscard]] std::string label() const;
};

// A rectangle of text cells, and where they came from.
struct Table {
  std::string file;
  char separator = ',';
  bool has_header = false;
  size_t width = 0;   // Its number of columns, with the empty ones, which `columns` lacks.
  int64_t bytes = 0;  // About the most memory that reading it takes, with its text.
  std::vector<TextColumn> columns;
  std::vector<int64_t> lines;         // Of each row.
  std::vector<std::string> notices;   // What was skipped or guessed so far.
  std::vector<std::string> warnings;  // What is likely to make scores mislead.
  std::vector<Origin> origins;        // Of each row, in rising order. Empty while all are from `file`.
  std::map<Origin, std::string> other_files;

  [[nodiscard]] size_t rows() const { return lines.size(); }
  [[nodiscard]] Origin origin(size_t row) const { return origins.empty() ? Origin::kMain : origins[row]; }
  // "data.csv:17"
  [[nodiscard]] std::string place(size_t row) const;
  // An error about one cell. `cause` continues `"1O" in column "age"`, and `fix` is whole sentences.
  [[nodiscard]] InputError mistake(size_t row, const TextColumn& column, std::string_view cause,
                                   std::string_view fix) const;
  void remove(const std::vector<bool>& rows);
  // Empties the cells that hold one of the words.
  void blank(const MissingWords& words);
};

// Finds the table in a text: its separator, its start below any title, and its width. It has at least one row, and any
// header is still its first: see `take_header`. Throws InputError for a row that does not fit or is past a limit, and
// before it takes more memory than the settings allow.
[[nodiscard]] Table parse_table(std::string_view text, const DataSettings& settings, size_t least_columns = 2);

// Leaves out, with a notice, a spreadsheet's last row of sums, which would pass for one huge example.
void remove_totals(Table& table);

// If the settings say so, or else if it looks so, moves the first row into the columns' names. Later copies of it, as
// in files that were joined, are left out. A doubtful guess leaves a notice. Throws InputError if no row remains.
void take_header(Table& table, const DataSettings& settings);

// Adds the rows of another file below those of `table`, whose header is already taken. With a header, columns are
// matched by name, and others are ignored. Throws InputError for a mistake in the file, or a column that it lacks.
void append_file(Table& table, const std::filesystem::path& file, Origin origin, DataSettings settings);

}  // namespace hfta::tuner
