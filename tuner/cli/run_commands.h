#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tuner/cli/defaults.h"
#include "tuner/run/options.h"

// The commands that train. Each returns the exit status, and throws InputError or storage::Refusal for bad input.
namespace hfta::tuner {

struct RunFlags {
  std::filesystem::path database = kDefaultDatabase;
  std::vector<std::string> overrides;  // KEY=VALUE
  bool extend = false;
  bool retry_failed = false;
  RunOptions options;
};

[[nodiscard]] int run_command(const std::filesystem::path& file, const RunFlags& flags);
[[nodiscard]] int resume_command(const std::optional<std::string>& name, const RunFlags& flags);

}  // namespace hfta::tuner
