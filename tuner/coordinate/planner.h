#pragma once

#include <span>
#include <string>
#include <vector>

#include "fused/fuser.h"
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

// What takes the place of an array that threw. Its members go on from their checkpoints in two halves or, for a lone
// run that was out of memory, a lighter backend. None if the array had one run and nothing is left to try.
[[nodiscard]] std::vector<storage::Array> successors(const storage::Array& array, const storage::Results& results,
                                                     bool was_out_of_memory, const std::string& kernels);

// What follows the allocator's message for a run that has no room on its last backend.
[[nodiscard]] std::string advice_on_memory(const std::string& backend);

}  // namespace hfta::tuner
