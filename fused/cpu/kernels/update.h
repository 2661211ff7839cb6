#pragma once

#include "fused/core/formula.h"
#include "fused/cpu/kernels/vector.h"

namespace hfta::fused::cpu {

// An optimizer step of some weights, with their moments.
struct Update {
  // By formula, a bit for each of kMostLanes lanes that follows it. Each formula in use takes a pass over the vectors.
  std::array<uint64_t, kFormulaCount> lanes_of{};
  Coefficients<PerLane<float>> coefficients{};
  float* weights = nullptr;
  float* first = nullptr;
  float* second = nullptr;  // Null if every lane follows SGD, which has none.
  int64_t ahead = 32;       // While it divides, it fetches the vectors this far on, which the caller updates soon.
};

// Updates the `count` vectors from `start` on, whose gradients are the first `count` of `gradients`.
void apply_update(Simd simd, const Update& update, int64_t start, int64_t count, const float* gradients);

}  // namespace hfta::fused::cpu
