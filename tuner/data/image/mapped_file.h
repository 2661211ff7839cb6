#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>

namespace hfta::tuner {

struct MappedFile {
  std::span<const char> bytes;  // Writing to them never changes the file.
  std::shared_ptr<void> owner;  // They live as long as it does. Null if the file could not be mapped.
};

// The bytes change if someone rewrites the file, and read as zeros where it was cut short. So call `check_mapped_files`
// before anything that came from them is stored. A file that is only renamed, replaced or deleted stays as it was.
[[nodiscard]] MappedFile map_file(const std::filesystem::path& path);

// Throws std::runtime_error, naming it, if a file has been written to while it was mapped.
void check_mapped_files();

// The size of all the files that are memory-mapped now.
[[nodiscard]] int64_t mapped_bytes();

}  // namespace hfta::tuner
