#pragma once

#include "tuner/data/table/table.h"
#include "tuner/data/table/values.h"

namespace hfta::tuner {

// Adds notices for a column's categories that may be slips: those in at most `rare_rows` rows, and two that differ only
// in letter case or punctuation. They are never merged, since only the user knows.
void note_misspellings(Table& table, const TextColumn& text, const Column& column, size_t rare_rows);

}  // namespace hfta::tuner
