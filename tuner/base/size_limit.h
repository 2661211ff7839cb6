#pragma once

#include <cstdint>

// How much of a user's file is read into memory. docs/limits.md states these numbers.
namespace hfta::tuner {

struct SizeLimit {
  uint64_t bytes;
  const char* what;  // "a sweep file"
  const char* fix;
};

inline constexpr SizeLimit kTextFileLimit = {uint64_t{4} << 30, "a table or a text", "Tune on a part of it."};
inline constexpr SizeLimit kArrayFileLimit = {uint64_t{64} << 30, "arrays that are packed or piped",
                                              "Save them as plain .npy files, which may have any size."};

}  // namespace hfta::tuner
