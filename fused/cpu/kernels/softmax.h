#pragma once

#include <cstdint>

#include "fused/cpu/kernels/vector.h"

// Over `count` vectors that are `stride` apart.
namespace hfta::fused::cpu {

enum class Softmax {
  kPlain,
  kLogarithm,
  kAttention,  // Gives zeros, and not NaNs, if every input is -inf.
};

// y may be x.
void softmax(Simd simd, Softmax kind, int64_t count, int64_t stride, const float* x, float* y);

// dx may be dy.
void softmax_backward(Simd simd, Softmax kind, int64_t count, int64_t stride, const float* y, const float* dy,
                      float* dx);

}  // namespace hfta::fused::cpu
