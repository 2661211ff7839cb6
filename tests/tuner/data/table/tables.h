#pragma once

#include <functional>
#include <string>
#include <utility>

#include "tests/tuner/base/scratch_folder.h"
#include "tuner/base/error.h"
#include "tuner/data/table/columns.h"

namespace hfta::tuner {

// Reads a table as if it were in the file t.csv.
inline Columns parsed(const std::string& text, DataSettings settings = {}) {
  settings.path = "t.csv";
  return parse_columns(text, settings);
}

inline std::string refusal_of_table(const std::string& text, const DataSettings& settings = {}) {
  return message_of<InputError>([&] { return parsed(text, settings); });
}

// A header, and a line for each row from 0.
inline std::string table_of(const std::string& header, int rows, const std::function<std::string(int)>& line) {
  std::string text = header + "\n";
  for (int row = 0; row < rows; ++row) text += line(row) + "\n";
  return text;
}

}  // namespace hfta::tuner
