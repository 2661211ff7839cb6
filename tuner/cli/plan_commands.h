#pragma once

#include <cstdint>
#include <filesystem>

#include "tuner/cli/run_commands.h"

// The commands that look at a sweep file and write nothing. They throw InputError for bad input.
namespace hfta::tuner {

void plan_command(const std::filesystem::path& file, const RunFlags& flags, bool json);

void sample_command(const std::filesystem::path& file, const RunFlags& flags, int64_t count);

}  // namespace hfta::tuner
