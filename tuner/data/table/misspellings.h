#pragma once

#include "tuner/data/table/table.h"
#include "tuner/data/table/values.h"

namespace hfta::tuner {

// Adds notices for a column's categories that may be typos: those in at most `rare_rows` rows, and pairs that differ
// only in letter case or punctuation. They are never merged, since they may really differ.
void note_misspellings(Table& table, const TextColumn& text, const Column& column, size_t rare_rows);

}  // namespace hfta::tuner
