#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace hfta::tuner {

// One row of a CSV file.
struct Record {
  std::vector<std::string> cells;  // Without their quotes, or the spaces around them.
  int64_t line = 0;                // Where it starts, from 1.
  int64_t unclosed_quote = 0;      // The line of a quote that is never properly closed, or 0.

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
  size_t usual_cells = 0;  // The most common number of cells in a record.
};

// Tries tabs, semicolons, bars and commas, and takes the one that gives the most regular table; failing those, blanks.
[[nodiscard]] Sample sample_records(std::string_view text);

}  // namespace hfta::tuner
