#pragma once

#include <optional>
#include <vector>

#include <string>
#include "fused/fuser.h"
#include "storage/records.h"

// What takes the place of an array that threw.
namespace hfta::tuner {

// The last resorts of one run that has all the memory and still no room. A lane pack costs as much for one run as for
// eight, and a fused model must first be checked beside its module. Lanes that the user asked for never give way.
[[nodiscard]] std::optional<fused::Backend> lighter_backend(fused::Backend backend, fused::Kernels kernels);

// The arrays in which the members that have work left go on from their checkpoints: two halves or, for a lone run that
// was out of memory, a lighter backend. None if the array had one run and nothing is left to try.
[[nodiscard]] std::vector<storage::Array> successors(const storage::Array& array, const storage::Results& results,
                                                     bool was_out_of_memory, fused::Kernels kernels);

// What follows the allocator's message for a run that has no room on its last backend.
[[nodiscard]] std::string advice_on_memory(fused::Backend backend);

}  // namespace hfta::tuner
