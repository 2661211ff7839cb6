
#include <algorithm>
#include <cmath>

#include "fused/cpu/kernels/loss.h"

#include "tests/fused/cpu/kernels/plain.h"

namespace hfta::fused::cpu::test {
namespace {

// Down each column of a matrix.
Doubles log_softmax(Doubles x, int64_t columns) {
  Doubles sums(columns);
  for (int64_t i = 0; i < std::ssize(x); ++i) sums[i % columns] += std::exp(x[i]);
  for (int64_t i = 0; i < std::ssize(x); ++i) x[i] -= std::log(sums[i % columns]);
  return x;
}

TEST_P(EveryTarget, SoftmaxMatchesAPlainLoop) {
  for_rounds(12, [&] {
    const auto kind = static_cast<Softmax>(between(0, 2));
    const int64_t count = between(1, across(9)), stride = between(1, 2);
    const Floats x = random_vectors(count * stride, -5, 5), dy = random_vectors(count * stride);
    const Floats y = vectors(count * stride), dx = vectors(count * stride);
    for (int64_t at = 0; at < stride * simd().lanes(); at += simd().lanes()) {
      softmax(simd(), kind, count, stride, &x[at], &y[at]);
      softmax_backward(simd(), kind, count, stride, &y[at], &dy[at], &dx[at]);
    }
    const Plain plain({&x}, [&](const Lane& in, int64_t) {
      Doubles result = log_softmax(in[0], stride);
      for (double& value : result) value = kind == Softmax::kLogarithm ? value : std::exp(value);
      return result;
    });
    EXPECT_TRUE(plain.gives(y));
    EXPECT_TRUE(plain.has_gradient(0, dy, dx));
  });
}

TEST_P(EveryTarget, AttentionGivesNoWeightToWhatIsMasked) {
  const Floats x = vectors(3), y = vectors(3);
  std::fill_n(x.data(), x.size(), -INFINITY);
  x[simd().lanes()] = 2;  // Only the first lane sees anything.
  softmax(simd(), Softmax::kAttention, 3, 1, x.data(), y.data());
  for (int64_t i = 0; i < y.size(); ++i) EXPECT_EQ(y[i], i == simd().lanes() ? 1 : 0) << i;
}

TEST_P(EveryTarget, CrossEntropyMatchesAPlainLoop) {
  for_rounds(8, [&] {
    const int64_t rows = between(1, 4), classes = between(1, across(5)), ignored = -1;
    std::vector<int64_t> labels(rows);
    for (int64_t row = 0; row < rows; ++row) labels[row] = between(row == 0 ? 0 : ignored, classes - 1);
    const CrossEntropy loss{rows, classes, labels.data(), ignored, per_lane(0, 0.3)};
    const Floats logits = random_vectors(rows * classes, -5, 5), dy = random_vectors(1);
    const Floats mean = vectors(1), slopes = vectors(rows * classes);
    cross_entropy(simd(), loss, logits.data(), mean.data(), slopes.data());
    scale(simd(), slopes.data(), dy.data(), slopes.data(), rows * classes);
    const Plain plain({&logits}, [&](const Lane& in, int64_t lane) {
      double sum = 0;
      for (int64_t row = 0; row < rows; ++row) {
        if (labels[row] == ignored) continue;
        const Doubles logs = log_softmax({in[0].begin() + row * classes, in[0].begin() + (row + 1) * classes}, 1);
        sum -= (1.0 - loss.smoothing[lane]) * logs[labels[row]];
        for (const double one : logs) sum -= loss.smoothing[lane] * one / static_cast<double>(classes);
      }
      return Doubles{sum / static_cast<double>(rows - std::ranges::count(labels, ignored))};
    });
    EXPECT_TRUE(plain.gives(mean));
    EXPECT_TRUE(plain.has_gradient(0, dy, slopes));
  });
}

}  // namespace
}  // namespace hfta::fused::cpu::test
