#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fused/capture/capture.h"
#include "fused/plan/choice.h"

namespace hfta::fused {

// Joins whole arrays that are too narrow to keep the device busy into partial ones, if their graphs are much alike,
// and tells each of the rest why not. It goes by shapes alone. There is a capture per recipe, and `widths` may be null.
// The plans that it makes have yet to be given their operators.
void merge_narrow_arrays(std::vector<ArrayPlan>& plans, std::span<const std::shared_ptr<const Capture>> captures,
                         const PlanOptions& options, const WidthController* widths);

}  // namespace hfta::fused
