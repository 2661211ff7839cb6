#pragma once

#include "fused/cpu/kernels/vector.h"

namespace hfta::fused::cpu {

// Batch norm, with or without a ReLU after it, in steps that take some rows of [rows, channels, places] at a time.
// Each pass *observes* all the rows in order, *finalises* the channels' statistics, and can then give any rows' result.
// No bit depends on how many rows go in a step.
inline constexpr int64_t kStatisticsPerChannel = 6;

struct BatchNorm {
  int64_t rows = 0;  // Of the whole batch.
  int64_t channels = 0;
  int64_t places = 0;
  bool from_batch = true;  // Otherwise it uses the running statistics, and the forward pass observes nothing.
  bool rectify = false;
  float* statistics = nullptr;  // [channels, kStatisticsPerChannel], which only these functions read and write.
};

// The pointers are to a vector per channel. Any may be null, but for running statistics that are needed.
struct NormSettings {
  const float* weight = nullptr;
  const float* bias = nullptr;
  const float* running_mean = nullptr;
  const float* running_variance = nullptr;
  float* next_mean = nullptr;
  float* next_variance = nullptr;
  PerLane<float> momentum{};
  PerLane<float> eps{};
};

// In these, x, y, dy and dx point at the first of `rows`.
void observe(Simd simd, const BatchNorm& norm, Range rows, const float* x);
void finalise(Simd simd, const BatchNorm& norm, const NormSettings& settings);
void normalise(Simd simd, const BatchNorm& norm, Range rows, const float* x, float* y);

void observe_gradient(Simd simd, const BatchNorm& norm, Range rows, const float* x, const float* dy);
void finalise_gradient(Simd simd, const BatchNorm& norm, float* weight_gradient,
                       float* bias_gradient);  // Either may be null.
void normalise_backward(Simd simd, const BatchNorm& norm, Range rows, const float* x, const float* dy,
                        float* dx);  // dx may be dy.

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
