#pragma once

#include <cstdint>

#include "fused/cpu/kernels/vector.h"

namespace hfta::fused::cpu {

// Each loss writes its mean, one vector. If `slopes` is not null, it also gets the mean's gradient in the first input.
struct CrossEntropy {
  int64_t rows = 0;
  int64_t classes = 0;
  const int64_t* labels = nullptr;  // One per row, for all trials. Each is a class or `ignored`.
  int64_t ignored = 0;
  PerLane<float> smoothing{};
};

// logits are [rows, classes].
void cross_entropy(Simd simd, const CrossEntropy& loss, const float* logits, float* mean, float* slopes);

// kLogistic is the binary cross-entropy of a logit.
enum class Distance { kSquared, kAbsolute, kLogistic };

// targets are `count` single floats, for all trials.
void mean_distance(Simd simd, Distance distance, const float* predictions, const float* targets, int64_t count,
                   float* mean, float* slopes);

// out[i] = values[i] * factor[0]
void scale(Simd simd, const float* values, const float* factor, float* out, int64_t count);

enum class Softmax {
  kPlain,
  kLogarithm,
  kAttention,  // Gives zeros, and not NaNs, if every input is -inf.
};

// Over `count` vectors that are `stride` apart. y may be x.
void softmax(Simd simd, Softmax kind, int64_t count, int64_t stride, const float* x, float* y);

// dx may be dy.
void softmax_backward(Simd simd, Softmax kind, int64_t count, int64_t stride, const float* y, const float* dy,
                      float* dx);

}  // namespace hfta::fused::cpu
