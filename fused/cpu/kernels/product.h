#pragma once

#include <cstdint>

#include "fused/cpu/kernels/vector.h"

namespace hfta::fused::cpu {

// A matrix whose element [i, j] is at i * row_stride + j * column_stride.
template <typename Float>
struct Matrix {
  Float* data = nullptr;
  int64_t row_stride = 0;
  int64_t column_stride = 0;

  [[nodiscard]] Matrix transposed() const { return {data, column_stride, row_stride}; }
};

// out[r, c] = bias[r] + the sum over k of left[r, k] * right[c, k], in each lane. The terms are added in the order
// of k, however the work is blocked. One of each matrix's strides is 1.
struct Product {
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;  // Above 0.
  Matrix<const float> left;
  Matrix<const float> right;
  bool right_is_shared = false;  // Its elements are then single floats, the same for all trials.
  Matrix<float> out;

  const float* bias = nullptr;
  bool rectify = false;         // Applies ReLU to the result.
  const float* gate = nullptr;  // Laid out as `out`. Zeroes the result where it is not positive: ReLU's backward.
  const PerLane<float>* gain = nullptr;  // With a gate, multiplies the rest: the backward of a dropout after that ReLU.

  // The product of only these rows, columns and terms.
  [[nodiscard]] Product part(Range some_rows, Range some_columns, Range terms, int64_t lanes) const {
    Product some = *this;
    some.rows = some_rows.count;
    some.columns = some_columns.count;
    some.depth = terms.count;
    some.left.data += (some_rows.first * left.row_stride + terms.first * left.column_stride) * lanes;
    some.right.data +=
        (some_columns.first * right.row_stride + terms.first * right.column_stride) * (right_is_shared ? 1 : lanes);
    const int64_t corner = (some_rows.first * out.row_stride + some_columns.first * out.column_stride) * lanes;
    some.out.data += corner;
    if (gate) some.gate += corner;
    if (bias) some.bias += some_rows.first * lanes;
    return some;
  }
};

void multiply(Simd simd, const Product& product);

}  // namespace hfta::fused::cpu
