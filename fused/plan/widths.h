#pragma once

#include <span>
#include <vector>

#include "fused/plan/captures.h"
#include "fused/plan/choice.h"

namespace hfta::fused {

// Cuts one group of recipes into whole arrays, each with its backend and width. A recipe that may not be fused gets an
// array of its own, with the reason. `widths` may be null. So may `checker`, which is for self-checks on another device
// than the options'. The plans have yet to be given their operators.
[[nodiscard]] std::vector<ArrayPlan> cut_into_arrays(std::span<const size_t> members, std::span<const Recipe> recipes,
                                                     const Captures& captures, CaptureCache& cache,
                                                     const PlanOptions& options, const WidthController* widths,
                                                     const Backend* checker);

}  // namespace hfta::fused
