#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tuner/data/table/columns.h"
#include "tuner/data/table/table.h"

namespace hfta::tuner {

// A table to make predictions for, read as the table that a model trained on was.
struct NewRows {
  Columns columns;             // Its target has values only if the table has labels. An unknown category is missing.
  std::vector<int64_t> lines;  // Of each row.
  std::vector<TextColumn> kept;
};

// `preprocessing` is a table's stored JSON. Of the settings, it uses the path and the keys of kSpellingKeys. Columns
// are matched by name in any order and letter case, or by place if either table has no header. The target may be
// absent. `keep` names columns to hand back as text. Throws InputError, with the line, the cause and the fix.
[[nodiscard]] NewRows parse_new_rows(std::string_view text, std::string_view preprocessing, DataSettings settings,
                                     const std::vector<std::string>& keep);

}  // namespace hfta::tuner
