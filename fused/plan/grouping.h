#pragma once

#include <span>
#include <vector>

#include "fused/plan/captures.h"
#include "fused/plan/choice.h"

namespace hfta::fused {

using Groups = std::vector<std::vector<size_t>>;

// Sorts the indices of recipes into lists that have one structure each, and may be cut into arrays anywhere.
[[nodiscard]] Groups group_recipes(std::span<const Recipe> recipes, const Captures& captures,
                                   const PlanOptions& options);

}  // namespace hfta::fused
