#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace hfta::tuner {

// How much of a user's file is read into memory. docs/limits.md states these numbers.
struct SizeLimit {
  uint64_t bytes;
  const char* what;  // "a sweep file"
  const char* fix;
};

inline constexpr SizeLimit kTextFileLimit = {uint64_t{4} << 30, "a table or a text", "Tune on a part of it."};
inline constexpr SizeLimit kArrayFileLimit = {uint64_t{64} << 30, "arrays that are packed or piped",
                                              "Save them as plain .npy files, which may have any size."};

// All of a user's file, or pipe. Throws InputError, starting with the path, if it is missing, unreadable, a folder or
// past the limit. A file that is too large is not read.
[[nodiscard]] std::string read_bytes(const std::filesystem::path& path, const SizeLimit& limit = kArrayFileLimit);

// For `packed` bytes that unpack to `size`. Throws InputError, starting with `name`, if that is past the limit or if
// the compression ratio suggests a zip bomb.
void check_unpacked_size(uint64_t size, uint64_t packed, std::string_view name,
                         const SizeLimit& limit = kArrayFileLimit);

inline constexpr std::string_view kGzipMagic = "\x1f\x8b";

// Unpacks every member, as `cat a.gz b.gz` and parallel compressors write several. Throws InputError, starting with
// `name`, for an archive that is cut short or damaged, or that `check_unpacked_size` refuses.
[[nodiscard]] std::string gunzip(std::string_view archive, std::string_view name,
                                 const SizeLimit& limit = kArrayFileLimit);

}  // namespace hfta::tuner
