#pragma once

#include "tuner/data/table/table.h"
#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// If the settings say so, or else if it looks so, moves the first row into the columns' names. Later copies of it, as
// in files that were joined, are left out. A doubtful guess leaves a notice. Throws InputError if no row remains.
void take_header(Table& table, const DataSettings& settings);

}  // namespace hfta::tuner
