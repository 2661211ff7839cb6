#pragma once

#include "tuner/data/table/columns.h"
#include "tuner/data/table/table.h"

namespace hfta::tuner {

// Decides what each column but the target is, and fills in what `columns` says of them. Its target is already read.
// Empties the table's cells as it goes, and adds to its notices. Throws InputError if no input is left.
void read_inputs(Table& table, ColumnReader& reader, const DataSettings& settings, Columns& columns);

}  // namespace hfta::tuner
