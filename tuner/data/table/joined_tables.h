#pragma once

#include "tuner/data/table/table.h"

namespace hfta::tuner {

// Adds the rows of another file below those of `table`, whose header is already taken. With a header, columns are
// matched by name, and others are ignored. Throws InputError for a mistake in the file, or a column that it lacks.
void append_file(Table& table, const std::filesystem::path& file, Origin origin, DataSettings settings);

}  // namespace hfta::tuner
