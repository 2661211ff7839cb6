#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "tuner/data/image/shared_bytes.h"

namespace hfta::tuner {

// The bytes change if someone rewrites the file, and read as zeros where it was cut short. So call `check_mapped_files`
// before anything that came from them is stored. A file that is only renamed, replaced or deleted stays as it was.
// Empty if it cannot be mapped.
[[nodiscard]] std::optional<SharedBytes> map_file(const std::filesystem::path& path);

// Throws std::runtime_error, naming it, if a file has been written to while it was mapped.
void check_mapped_files();

// The size of all the files that are memory-mapped now.
[[nodiscard]] int64_t mapped_bytes();

}  // namespace hfta::tuner
