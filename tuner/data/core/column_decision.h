#pragma once

#include <cstdint>
#include <string>

namespace hfta::tuner {

// What became of one column of a table, for the user.
struct ColumnDecision {
  int64_t number = 0;  // Its place in the file, from 1.
  std::string name;    // Empty if it has none.
  std::string use;     // "target", or a word that `columns` takes: "number", "category", "date" or "ignore".
  int64_t inputs = 0;
  int64_t missing = 0;  // Rows with no value in it.
  std::string detail;   // Its range, its categories, or why it is left out.
};

}  // namespace hfta::tuner
