#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace hfta::fused {

// The folders of this process's control group and of those above it, in version 1 or 2, for a controller such as "cpu".
// /proc and /sys are looked for under `root`.
[[nodiscard]] std::vector<std::filesystem::path> control_groups(const std::string& controller,
                                                                const std::filesystem::path& root);

}  // namespace hfta::fused
