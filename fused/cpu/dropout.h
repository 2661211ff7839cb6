#pragma once

#include "fused/cpu/vector.h"

// Dropout draws from a counter-based generator: whether an element is kept is a hash of a 64-bit key and the
// element's index, so it needs no state and is the same in every layout.
namespace hfta::fused::cpu {

struct Dropout {
  PerLane<uint64_t> key{};
  PerLane<double> rate{};
};

// y[i] is x[i] / (1 - rate) or zero. The backward pass is the same call on the gradient.
void drop(const Dropout& dropout, const float* x, float* y, int64_t count);

// The same draws for one trial: kept[i] is 1 or 0, for `count` single floats with no alignment.
void draw_kept(uint64_t key, double rate, float* kept, int64_t count);

// What a kept element is multiplied by.
[[nodiscard]] inline double dropout_scale(double rate) { return rate < 1 ? 1 / (1 - rate) : 0; }

}  // namespace hfta::fused::cpu
