#pragma once

#include <string>
#include <string_view>

#include "storage/database.h"

namespace hfta::tuner {

// Writes to standard output if `destination` is "-". Otherwise a file is replaced whole or not at all. Throws
// InputError for a folder, a missing folder, or a file that the database's sweeps need; and std::runtime_error if
// writing fails.
void write_output(const std::string& destination, std::string_view bytes, const storage::Database& database);

}  // namespace hfta::tuner
