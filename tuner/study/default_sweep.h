#pragma once

#include "tuner/study/options.h"

// Tuning a table that has no sweep file. These throw InputError for bad input.
namespace hfta::tuner {

// The options' overrides, and then one for their target.
[[nodiscard]] std::vector<std::string> all_overrides(const StudyOptions& options);

// Whether a file is a table and not a sweep file. Its name decides or, failing that, whether a target is given.
[[nodiscard]] bool is_table(const std::filesystem::path& file, const StudyOptions& options);

// It reads the table, since the sweep depends on its size and its task.
[[nodiscard]] Sweep default_sweep(const std::filesystem::path& table, const StudyOptions& options);

// Writes that sweep to `file`: by default the table's name with ".yaml", and for "-" standard output. With `force` it
// replaces a sweep file, but never any other.
void write_default_sweep(const std::filesystem::path& table, const StudyOptions& options,
                         const std::optional<std::string>& file, bool force);

}  // namespace hfta::tuner
