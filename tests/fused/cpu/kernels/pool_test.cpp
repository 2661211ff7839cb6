#include "fused/cpu/kernels/pool.h"

#include <algorithm>
#include <cmath>

#include "tests/fused/cpu/kernels/plain.h"

namespace hfta::fused::cpu::test {
namespace {

// Of `size` inputs each, `stride` apart, so that they overlap, touch or leave gaps. The last input is in one.
Windows sliding_windows(int32_t count, int32_t size, int32_t stride) {
  Windows windows{.inputs = (count - 1) * stride + size, .partition = size == stride};
  for (int32_t window = 0; window < count; ++window) {
    for (int32_t i = 0; i < size; ++i) windows.places.push_back(window * stride + i);
    windows.ends.push_back((window + 1) * size);
    windows.factors.push_back(1 / static_cast<float>(window + size));
  }
  return windows;
}

TEST_P(EveryTarget, ASumOfWholeLongPlanesMatchesAPlainLoop) {
  const int64_t planes = 2, size = 4099;
  const Windows windows = sliding_windows(1, size, size);
  const Floats x = random_vectors(planes * size), dy = random_vectors(planes);
  const Floats y = vectors(planes), dx = vectors(planes * size);
  const Plain sums({&x}, [&](const Lane& in, int64_t) {
    Doubles result(planes);
    for (int64_t i = 0; i < planes * size; ++i) result[i / size] += windows.factors[0] * in[0][i];
    return result;
  });
  sum_pool(simd(), windows, planes, x.data(), y.data());
  sum_pool_backward(simd(), windows, planes, dy.data(), dx.data());
  EXPECT_TRUE(sums.gives(y));
  const Plain slopes({&dy}, [&](const Lane& in, int64_t) {
    Doubles result(planes * size);
    for (int64_t i = 0; i < planes * size; ++i) result[i] = windows.factors[0] * in[0][i / size];
    return result;
  });
  EXPECT_TRUE(slopes.gives(dx));
}

TEST_P(EveryTarget, PoolsMatchAPlainLoop) {
  for_rounds(16, [&] {
    const int64_t planes = between(1, across(3)), count = between(1, 3), size = between(1, 6);
    const int64_t stride = coin() ? size : between(1, 4), outputs = planes * count;
    const Windows windows = sliding_windows(count, size, stride);
    const Floats x = random_vectors(planes * windows.inputs), dy = random_vectors(outputs);
    const Floats y = vectors(outputs), dx = vectors(planes * windows.inputs), winners = vectors(outputs);
    const auto pooled = [&](double start, double (*take)(double so_far, double value, double factor)) {
      return Plain({&x}, [&, start, take](const Lane& in, int64_t) {
        Doubles result(outputs, start);
        for (int64_t o = 0; o < outputs; ++o) {
          const int64_t first = o / count * windows.inputs + o % count * stride;
          for (int64_t i = first; i < first + size; ++i)
            result[o] = take(result[o], in[0][i], windows.factors[o % count]);
        }
        return result;
      });
    };

    const Plain sums = pooled(0, [](double sum, double value, double factor) { return sum + factor * value; });
    sum_pool(simd(), windows, planes, x.data(), y.data());
    sum_pool_backward(simd(), windows, planes, dy.data(), dx.data());
    EXPECT_TRUE(sums.gives(y));
    EXPECT_TRUE(sums.has_gradient(0, dy, dx));

    const bool rectify = coin();
    const Plain maxima =
        pooled(rectify ? 0 : -INFINITY, [](double best, double value, double) { return std::max(best, value); });
    max_pool(simd(), windows, planes, rectify, x.data(), y.data(), winners.data());
    max_pool_backward(simd(), windows, planes, winners.data(), dy.data(), dx.data());
    EXPECT_TRUE(maxima.gives(y));
    EXPECT_TRUE(maxima.has_gradient(0, dy, dx));
    if (rectify || !windows.partition) return;

    const Floats shares = vectors(planes * windows.inputs);
    share_among_largest(simd(), windows, planes, x.data(), y.data(), dy.data(), shares.data());
    EXPECT_TRUE(maxima.has_gradient(0, dy, shares));
  });
}

}  // namespace
}  // namespace hfta::fused::cpu::test
