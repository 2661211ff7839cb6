#include "tuner/coordinate/pending_files.h"

#include <fmt/ranges.h>

#include <fstream>
#include <iterator>

#include "tuner/base/durable_files.h"

namespace hfta::tuner {
namespace {

std::filesystem::path pending_list(const std::filesystem::path& folder) { return folder / "pending"; }

}  // namespace

// It is not synced: if a power cut loses it, some files only stay for longer than they are needed.
void note_pending_files(const std::filesystem::path& folder, double seconds_before, double seconds_after,
                        const std::set<std::string>& names) {
  DurableFiles files(folder);
  files.add(pending_list(folder), fmt::format("{} {}\n{}\n", seconds_before, seconds_after, fmt::join(names, "\n")));
  files.publish();
}

std::set<std::string> pending_files(const std::filesystem::path& folder, double seconds) {
  std::ifstream list(pending_list(folder));
  double before = 0;
  double after = 0;
  if (!(list >> before >> after) || (seconds != before && seconds != after)) return {};
  return {std::istream_iterator<std::string>(list), {}};
}

void forget_pending_files(const std::filesystem::path& folder) {
  std::error_code ignored;
  std::filesystem::remove(pending_list(folder), ignored);
}

}  // namespace hfta::tuner
