#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace hfta::tuner {

// The lowest quota of this process's control group and the groups above it, in version 1 or 2, as cores rounded up.
// /proc and /sys are looked for under `root`.
[[nodiscard]] std::optional<int64_t> cpu_quota(const std::filesystem::path& root = "/");

}  // namespace hfta::tuner
