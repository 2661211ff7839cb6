#pragma once

#include "tuner/data/core/loaded_data.h"
#include "tuner/data/table/columns.h"

namespace hfta::tuner {

// Reads, checks and splits a table. Throws InputError for any mistake in the files or the settings.
[[nodiscard]] LoadedData load_table(const DataSettings& settings);

[[nodiscard]] TaskShape shape_of_columns(const Columns& columns);

}  // namespace hfta::tuner
