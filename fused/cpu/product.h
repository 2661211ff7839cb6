#pragma once

#include <array>
#include <cstdint>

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
// of k, however the work is blocked.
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

  // Matrices that the caller reads next, to be fetched while the product is computed. Their rows are contiguous.
  std::array<const float*, 3> wanted_next{};
  int64_t wanted_row_stride = 0;
};

void multiply(const Product& product);

}  // namespace hfta::fused::cpu
