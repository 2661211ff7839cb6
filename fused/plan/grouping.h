#pragma once

#include <span>
#include <vector>

#include "fused/plan/captures.h"

namespace hfta::fused {

using Groups = std::vector<std::vector<size_t>>;

// Sorts the indices of recipes into lists that have one structure each, and may be cut into arrays anywhere.
[[nodiscard]] Groups group_recipes(std::span<const Recipe> recipes, const Captures& captures,
                                   const FuserOptions& options);

}  // namespace hfta::fused
