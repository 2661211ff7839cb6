#pragma once

#include <string>
#include <vector>

#include "tuner/data/core/loaded_data.h"
#include "tuner/data/core/split.h"
#include "tuner/data/table/columns.h"

namespace hfta::tuner {

// Reads, checks and splits a table. Throws InputError for any mistake in the files or the settings.
[[nodiscard]] LoadedData load_table(const DataSettings& settings);

[[nodiscard]] TaskShape shape_of_columns(const Columns& columns);

[[nodiscard]] Split split_table(const Columns& columns, const DataSettings& settings);

// What makes the scores on a split misleading: classes that are very rare or that a part lacks, and rows that are
// scored and have a copy among the training rows. With folds, it is about the first.
[[nodiscard]] std::vector<std::string> warn_of_split(const Columns& columns, const Split& split,
                                                     const DataSettings& settings);

}  // namespace hfta::tuner
