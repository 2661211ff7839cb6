#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

namespace hfta::tuner {

// Bytes of a user's file that live as long as any copy of this does. Writing to them never changes the file.
struct SharedBytes {
  std::string name;  // Stands for them in messages.
  std::string_view view;
  std::shared_ptr<void> owner;

  // Throws InputError unless `count` bytes from `offset` are all there.
  [[nodiscard]] std::string_view slice(uint64_t offset, uint64_t count) const;
  // The unsigned number in `count` bytes, at most 8, with the same check.
  [[nodiscard]] uint64_t little_endian(uint64_t offset, uint64_t count) const;
  [[nodiscard]] uint64_t big_endian(uint64_t offset, uint64_t count) const;

  // Whether they start with lines that have no control characters.
  [[nodiscard]] bool look_like_text() const;

  // Each throws InputError, starting with the name.
  [[noreturn]] void fail(std::string_view message) const;
  [[noreturn]] void fail_as_cut_short() const;
  // For bytes that are not of the format `wanted`, such as "an IDX file". It says what they are, if that is known.
  [[noreturn]] void fail_as_not(std::string_view wanted) const;
  // Only if they are of a known format.
  void fail_if_known(std::string_view wanted) const;
};

[[nodiscard]] SharedBytes share_bytes(std::string name, std::string bytes);

// A file's bytes, unpacked if it is gzipped, whatever its name. A plain file of 1 MiB or more is memory-mapped, with
// what `map_file` says of that. Throws InputError for a file that is missing, unreadable or empty.
[[nodiscard]] SharedBytes open_bytes(const std::filesystem::path& path);

}  // namespace hfta::tuner
