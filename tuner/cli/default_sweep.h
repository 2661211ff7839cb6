#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tuner/cli/run_commands.h"

// Tuning a table that has no sweep file. These throw InputError for bad input.
namespace hfta::tuner {

// Those of --set, and then that of --target.
[[nodiscard]] std::vector<std::string> all_overrides(const RunFlags& flags);

// Whether a command's FILE is a table. Its name decides or, if that does not, whether there is a --target.
[[nodiscard]] bool is_table_argument(const std::filesystem::path& file, const RunFlags& flags);

// It reads the table, since the sweep depends on its size and its task.
[[nodiscard]] Sweep default_sweep(const std::filesystem::path& table, const RunFlags& flags);

struct InitFlags {
  std::optional<std::string> output;  // "-" is standard output. Default: the table's name with ".yaml".
  bool force = false;
};

// Writes that sweep as a file.
void init_command(const std::filesystem::path& table, const RunFlags& flags, const InitFlags& init);

}  // namespace hfta::tuner
