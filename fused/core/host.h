#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

// What Linux says of the host's memory and limits.
namespace hfta::fused {

// The most that this process can have: the machine's memory, or the lowest limit of its control group and the groups
// above it, in version 1 or 2. /proc and /sys are looked for under `root`.
[[nodiscard]] int64_t host_memory(const std::filesystem::path& root = "/");

// This process's pages in memory, in bytes. All are 0 on a system that does not tell.
struct Resident {
  int64_t own = 0;    // The heap and the stacks.
  int64_t files = 0;  // Mostly LibTorch's code, which is read as it is first used.

  [[nodiscard]] int64_t total() const { return own + files; }
};

// Says that files of this size in all are memory-mapped as data. The system can take their pages back at any time, so
// the two functions below then leave them out, as nearly as they can be told from code.
void set_mapped_data(int64_t bytes);

// Takes a few microseconds.
[[nodiscard]] Resident resident_memory();
// The highest total so far.
[[nodiscard]] int64_t peak_resident_memory();

// Asks the system for huge pages wherever a whole one fits in this memory, which is yet to be written. They take fewer
// faults to fill, and fewer lookups to stream through.
void ask_for_huge_pages(void* memory, size_t bytes);

// The folders of this process's control group and of those above it, in version 1 or 2, for a controller such as "cpu".
// /proc and /sys are looked for under `root`.
[[nodiscard]] std::vector<std::filesystem::path> control_groups(const std::string& controller,
                                                                const std::filesystem::path& root);

}  // namespace hfta::fused
