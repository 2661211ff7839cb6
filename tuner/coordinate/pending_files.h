#pragma once

#include <filesystem>
#include <set>
#include <string>

// A commit writes checkpoints before its transaction and removes others after it, so a kill can leave some that the
// database does not name. But so can a newer copy of the database, which still needs them. To tell the two apart, a
// commit first lists its files in the sweep's folder, with the sweep's `seconds` before and after it.
namespace hfta::tuner {

void note_pending_files(const std::filesystem::path& folder, double seconds_before, double seconds_after,
                        const std::set<std::string>& names);

// Those of an unfinished commit, if it was made to the database that now has these `seconds`.
[[nodiscard]] std::set<std::string> pending_files(const std::filesystem::path& folder, double seconds);

void forget_pending_files(const std::filesystem::path& folder);

}  // namespace hfta::tuner
