#pragma once

#include <optional>
#include <string>
#include <vector>

#include "fused/fuser.h"
#include "storage/records.h"

// What takes the place of an array that threw.
namespace hfta::tuner {

// The arrays in which the members that have work left go on from their checkpoints: two halves or, for a lone run that
// was out of memory, a lighter backend. None if the array had one run and nothing is left to try.
[[nodiscard]] std::vector<storage::Array> successors(const storage::Array& array, const storage::Results& results,
                                                     bool was_out_of_memory, const std::string& kernels);

// What follows the allocator's message for a run that has no room on its last backend.
[[nodiscard]] std::string advice_on_memory(const std::string& backend);

}  // namespace hfta::tuner
