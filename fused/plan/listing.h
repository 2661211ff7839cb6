#pragma once

#include "fused/plan/captures.h"
#include "fused/plan/choice.h"

namespace hfta::fused {

// Fills in a fused plan's `operators` and `operators_apart`. `all` has the capture of every recipe.
void list_operators(ArrayPlan& plan, const Captures& all, const Backend& backend, c10::Device device);

}  // namespace hfta::fused
