#pragma once

#include "fused/cpu/kernels/vector.h"

// Dropout draws from a counter-based generator: whether an element is kept is a hash of a 64-bit key and the
// element's index (keys.h), so it needs no state and is the same in every layout.
namespace hfta::fused::cpu {

struct Dropout {
  PerLane<uint64_t> key{};
  PerLane<double> rate{};

  // What a kept element is multiplied by.
  [[nodiscard]] PerLane<float> scales() const;
};

// y[i] is x[i] / (1 - rate) or zero, and may be in place. The backward pass is the same call on the gradient.
void drop(Simd simd, const Dropout& dropout, const float* x, float* y, int64_t count);

// The backward pass of a dropout and of a ReLU just before it. It draws nothing, since y is zero wherever either stops
// the gradient.
void drop_and_rectify_backward(Simd simd, const Dropout& dropout, const float* y, const float* dy, float* dx,
                               int64_t count);

// The same for `count` plain floats of one trial. With no x, y is what it would be multiplied by.
void drop_one_trial(Simd simd, uint64_t key, double rate, const float* x, float* y, int64_t count);

}  // namespace hfta::fused::cpu
