#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fused/capture/capture.h"
#include "fused/plan/capture_cache.h"
#include "fused/plan/choice.h"

namespace hfta::fused {

using Groups = std::vector<std::vector<size_t>>;

// Gives trials that differ only in sizes one padded structure, if the back end pads, as long as the padding costs
// little beside what it saves. Each must pass its own self-check, and a few must pass it padded too. `checker` is for
// those. With `is_for_plan`, all that have one structure get the literals of one of them, which saves memory.
// Returns, by recipe, why any that has such neighbours was left as it is.
std::map<size_t, std::string> pad_like_shapes(std::span<const Recipe> recipes, Captures& captures, CaptureCache& cache,
                                              const PlanOptions& options, const Backend& checker, bool is_for_plan);

// Sorts the indices of recipes into lists that have one structure each, and may be cut into arrays anywhere.
[[nodiscard]] Groups group_recipes(std::span<const Recipe> recipes, const Captures& captures,
                                   const PlanOptions& options);

// Cuts one group of recipes into whole arrays, each with its backend and width. A recipe that may not be fused gets an
// array of its own, with the reason. `widths` may be null. So may `checker`, which is for self-checks on another device
// than the options'. The plans have yet to be given their operators.
[[nodiscard]] std::vector<ArrayPlan> cut_into_arrays(std::span<const size_t> members, std::span<const Recipe> recipes,
                                                     const Captures& captures, CaptureCache& cache,
                                                     const PlanOptions& options, const WidthController* widths,
                                                     const Backend* checker);

// Joins whole arrays that are too narrow to keep the device busy into partial ones, if their graphs are much alike,
// and tells each of the rest why not. It goes by shapes alone. There is a capture per recipe, and `widths` may be null.
// The plans that it makes have yet to be given their operators.
void merge_narrow_arrays(std::vector<ArrayPlan>& plans, std::span<const std::shared_ptr<const Capture>> captures,
                         const PlanOptions& options, const WidthController* widths);

// Fills in a fused plan's `operators` and `operators_apart`. `all` has the capture of every recipe.
void list_operators(ArrayPlan& plan, const Captures& all, const Backend& backend, c10::Device device);

}  // namespace hfta::fused
