#pragma once

#include "fused/cpu/kernels/vector.h"

namespace hfta::fused::cpu {

// Normalises each group of each row of [rows, groups, channels, places]. Layer norm has one group and one place.
struct LayerNorm {
  int64_t rows = 0;
  int64_t groups = 1;
  int64_t channels = 0;  // In a group.
  int64_t places = 1;
  PerLane<float> eps{};
  const float* weight = nullptr;  // [groups, channels], or null. So are the bias and their gradients.
  const float* bias = nullptr;
  float* weight_gradient = nullptr;
  float* bias_gradient = nullptr;
  float* moments = nullptr;  // [rows, groups, 2], which the forward pass leaves for the backward pass.
};

void layer_norm(Simd simd, const LayerNorm& norm, const float* x, float* y);

// dx may be null.
void layer_norm_backward(Simd simd, const LayerNorm& norm, const float* x, const float* dy, float* dx);

}  // namespace hfta::fused::cpu
