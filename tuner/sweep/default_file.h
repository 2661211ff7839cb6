#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "tuner/sweep/default_sizes.h"
#include "tuner/sweep/sweep.h"

// The default sweep of a table. It is the text of a sweep file, which `init` writes and `run TABLE` reads.
namespace hfta::tuner {

// What messages call that text.
inline constexpr const char* kDefaultFileName = "default sweep";

// Whether an override, which is KEY=VALUE, changes the `data` section.
[[nodiscard]] bool is_data_override(std::string_view override);

// The override that names the target, whatever characters its name has.
[[nodiscard]] std::string target_override(const std::string& column);

class DefaultFile {
 public:
  // It takes the overrides of `data`, and leaves the others. Throws InputError for a mistake in them, or no target.
  DefaultFile(const std::filesystem::path& table, std::span<const std::string> overrides);

  // How to read the table for its outline.
  [[nodiscard]] const DataSettings& data() const { return data_; }

  // With comments, for a file in `folder`. An empty folder is the current one.
  [[nodiscard]] std::string text(const TableOutline& outline, const std::filesystem::path& folder = {}) const;

 private:
  [[nodiscard]] std::string given_lines(const std::filesystem::path& folder) const;
  [[nodiscard]] std::string default_lines(const TableOutline& outline, int64_t folds) const;

  DataSettings data_;
  Node given_;  // The keys of `data` that the overrides set.
};

}  // namespace hfta::tuner
