#pragma once

#include <map>

#include "tuner/data/table/table.h"

// Units after numbers, as in "54 kg", and sentinels such as -999. Both are taken out of the cells before those are
// read.
namespace hfta::tuner {

// Finds each column's notation, takes it out, and says so. `chosen` are the columns whose use the settings give, by
// number.
void infer_notations(Table& table, size_t target, const std::map<size_t, ColumnUse>& chosen,
                     const DataSettings& settings);

// For a column of new rows. Another unit stays, so that reading the cell as a number fails.
void remove_notation(TextColumn& column, const Notation& notation);

}  // namespace hfta::tuner
