#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>

#include "tuner/run/options.h"

// The commands that look at a sweep file and write nothing. They throw InputError for bad input.
namespace hfta::tuner {

void plan_command(const std::filesystem::path& file, std::span<const std::string> overrides, const RunOptions& options,
                  bool json);

void sample_command(const std::filesystem::path& file, std::span<const std::string> overrides, int64_t count);

}  // namespace hfta::tuner
