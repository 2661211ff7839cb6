#pragma once

#include <cstdint>
#include <vector>

#include "fused/cpu/kernels/vector.h"

// Pools and other reductions. x is [planes, inputs] and y is [planes, outputs], and all planes have the same windows.
namespace hfta::fused::cpu {

struct Windows {
  int64_t inputs = 0;
  std::vector<int32_t> places;  // Window after window. None is empty.
  std::vector<int32_t> ends;    // Of each window, in `places`.
  std::vector<float> factors;   // Of each window's sum. A maximum has none.
  bool partition = false;       // Whether each input is in exactly one window.
};

// Each window's largest, or its NaN, and then any ReLU. `winners` is laid out as y, and may be null.
void max_pool(Simd simd, const Windows& windows, int64_t planes, bool rectify, const float* x, float* y,
              float* winners);
// The gradient goes to the first of a window's largest.
void max_pool_backward(Simd simd, const Windows& windows, int64_t planes, const float* winners, const float* dy,
                       float* dx);
// The gradient is shared among a window's largest, as `amax` does it. The windows are a partition.
void share_among_largest(Simd simd, const Windows& windows, int64_t planes, const float* x, const float* y,
                         const float* dy, float* dx);

void sum_pool(Simd simd, const Windows& windows, int64_t planes, const float* x, float* y);
void sum_pool_backward(Simd simd, const Windows& windows, int64_t planes, const float* dy, float* dx);

}  // namespace hfta::fused::cpu
