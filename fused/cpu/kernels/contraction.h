#pragma once

#include <cstdint>
#include <span>

#include "fused/cpu/kernels/vector.h"

namespace hfta::fused::cpu {

// Where a column or a term is in `right`, and in the one other tensor that has it.
struct Offsets {
  int32_t right = 0;
  int32_t other = 0;
};

// A product whose columns and terms are listed, so that it reads a convolution's windows where they lie:
//   out[r * out_stride + column.other] = bias[r] + the sum over the terms of
//       left[r * left_stride + term.other] * right[r * right_stride + column.right + term.right]
struct Contraction {
  int64_t rows = 0;
  std::span<const Offsets> columns;
  std::span<const Offsets> terms;  // May be empty.
  const float* left = nullptr;
  int64_t left_stride = 0;
  const float* right = nullptr;
  int64_t right_stride = 0;  // 0 but for a depthwise convolution, which Simd::single() does not take.
  float* out = nullptr;
  int64_t out_stride = 0;

  const float* bias = nullptr;
  // For Simd::single(): `left` has been copied into lanes, and holds `left_stride` vectors for each vector of rows.
  bool left_is_in_lanes = false;
  bool adds = false;  // What `out` holds takes the place of the bias.
};

void contract(Simd simd, const Contraction& contraction);

}  // namespace hfta::fused::cpu
