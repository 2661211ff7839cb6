#pragma once

#include <span>
#include <vector>

#include "fused/plan/width_controller.h"
#include "storage/records.h"
#include "tuner/train/problem.h"

namespace hfta::tuner {

// A run that is to train.
struct Candidate {
  storage::Member member;
  const search::Params* params = nullptr;
  int64_t steps = 0;  // Taken so far.
};

struct PlannedArray {
  std::vector<storage::Member> members;
  fused::ArrayPlan plan;
};

// Puts each candidate in one array, with runs that see the same batches and have taken as many steps. Runs that stop at
// the same epoch are neighbours. The longest arrays come first, so that no thread starts one as the others finish.
// The result depends on the arguments alone, the number of threads included, and on `widths` only if the problem adapts
// them. On a CPU, a plan's bytes include a copy of each run's state.
[[nodiscard]] std::vector<PlannedArray> plan_arrays(Problem& problem, std::span<const Candidate> candidates,
                                                    const fused::WidthController& widths);

}  // namespace hfta::tuner
