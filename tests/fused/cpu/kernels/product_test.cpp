#include "fused/cpu/kernels/product.h"

#include <algorithm>
#include <cmath>

#include "tests/fused/cpu/kernels/every_target.h"

namespace hfta::fused::cpu::test {
namespace {

// One lane of an element. A shared matrix has a `width` of 1.
template <typename Float>
double element_of(const Matrix<Float>& matrix, int64_t row, int64_t column, int64_t lane, int64_t width) {
  return matrix.data[(row * matrix.row_stride + column * matrix.column_stride) * width + lane % width];
}

void expect_plain_product(const Product& product) {
  const int64_t width = simd().lanes(), right_width = product.right_is_shared ? 1 : width;
  const Matrix<const float> gate{product.gate, product.out.row_stride, product.out.column_stride};
  for (int64_t r = 0; r < product.rows; ++r) {
    for (int64_t c = 0; c < product.columns; ++c) {
      for (int64_t lane = 0; lane < width; ++lane) {
        double sum = product.bias ? product.bias[r * width + lane] : 0, magnitude = std::abs(sum);
        for (int64_t k = 0; k < product.depth; ++k) {
          const double term =
              element_of(product.left, r, k, lane, width) * element_of(product.right, c, k, lane, right_width);
          sum += term;
          magnitude += std::abs(term);
        }
        if (product.rectify) sum = std::max(sum, 0.0);
        if (product.gain) sum *= (*product.gain)[lane];
        if (product.gate && element_of(gate, r, c, lane, width) <= 0) sum = 0;
        ASSERT_NEAR(element_of(product.out, r, c, lane, width), sum, 1e-6 * magnitude)
            << "row " << r << ", column " << c << ", lane " << lane;
      }
    }
  }
}

TEST_P(EveryTarget, ProductsOfRandomShapesMatchAPlainLoop) {
  for_rounds(60, [&] {
    const int64_t rows = between(1, 2 * across(7)), columns = between(1, 70),
                  depth = between(1, between(0, 3) == 0 ? 700 : 8);
    SCOPED_TRACE(testing::Message() << rows << " x " << columns << " x " << depth);
    const bool shared = coin();
    const Floats left = random_vectors(rows * depth);
    const Floats right = random_floats(columns * depth * (shared ? 1 : simd().lanes()));
    const Floats bias = random_vectors(rows), gate = random_vectors(rows * columns);
    const Floats out = vectors(rows * columns);
    const auto either_way = [&]<typename Float>(Float* data, int64_t height, int64_t width) {
      return coin() ? Matrix<Float>{data, width, 1} : Matrix<Float>{data, 1, height};
    };
    Product product{.rows = rows,
                    .columns = columns,
                    .depth = depth,
                    .left = either_way(static_cast<const float*>(left.data()), rows, depth),
                    .right = either_way(static_cast<const float*>(right.data()), columns, depth),
                    .right_is_shared = shared,
                    .out = either_way(out.data(), rows, columns),
                    .bias = coin() ? bias.data() : nullptr,
                    .rectify = coin(),
                    .gate = coin() ? gate.data() : nullptr};
    PerLane<float> gain{};
    for (int64_t lane = 0; lane < simd().lanes(); ++lane) gain[lane] = 1 / static_cast<float>(1 + lane);
    if (product.gate && coin()) product.gain = &gain;
    multiply(simd(), product);
    expect_plain_product(product);
  });
}

}  // namespace
}  // namespace hfta::fused::cpu::test
