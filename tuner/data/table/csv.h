#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace hfta::tuner {

// Limits, so that no row takes much more memory than its text.
inline constexpr size_t kMostColumns = 100'000;
inline constexpr size_t kMostCellBytes = size_t{16} << 20;

// One row of a CSV file.
struct Record {
  std::vector<std::string> cells;  // Without their quotes, or the spaces around them.
  int64_t line = 0;                // Where it starts, from 1.
  int64_t unclosed_quote = 0;      // The line of a quote that is never properly closed, or 0.
  bool has_stray_quote = false;    // In a cell that is not quoted, or with text after it.
  bool is_too_wide = false;        // It has more than kMostColumns cells, and `cells` lacks the rest.
  bool has_long_cell = false;      // Of more than kMostCellBytes, which `cells` has only the start of.

  [[nodiscard]] size_t filled() const;  // How many cells are not empty.
  [[nodiscard]] size_t extent() const;  // How many cells there are up to the last of those.
};

// Splits text from `read_text` into records, as RFC 4180 does. The separator ' ' stands for any run of blanks.
// The text must outlive the reader.
class CsvReader {
 public:
  CsvReader(std::string_view text, char separator) : rest_(text), separator_(separator) {}

  // Reads the next record that is not all empty, and returns false if there is none.
  bool next(Record& record);

 private:
  void read_record(Record& record);
  void read_quoted(std::string& cell, Record& record);
  std::string_view read_plain();
  void skip_blanks();
  [[nodiscard]] bool at_end_of_cell() const;

  std::string_view rest_;
  char separator_;
  int64_t line_ = 1;
};

// The first records of a text, which are enough to tell its layout.
struct Sample {
  char separator = ',';
  std::vector<Record> records;
  size_t usual_cells = 0;         // The most common number of cells in a record.
  std::optional<char> runner_up;  // Another separator that gives as regular a table, and does not lie inside numbers.
};

// Tries tabs, semicolons, bars and commas, and takes the one that gives the most regular table; failing those, blanks.
// One that is given settles it.
[[nodiscard]] Sample sample_records(std::string_view text, std::optional<char> given = std::nullopt);

}  // namespace hfta::tuner
