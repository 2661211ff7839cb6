#include <algorithm>
#include <cmath>

#include "fused/cpu/kernels/norm.h"

#include "tests/fused/cpu/kernels/plain.h"

namespace hfta::fused::cpu::test {
namespace {

struct Moments {
  double mean = 0;
  double variance = 0;  // Biased.
};

// Of each of `sets` equal sets, to which `set_of` assigns the values by their index.
std::vector<Moments> moments_of(const Doubles& x, int64_t sets, const std::function<int64_t(int64_t)>& set_of) {
  std::vector<Moments> all(sets);
  const double share = static_cast<double>(sets) / static_cast<double>(x.size());
  for (int64_t i = 0; i < std::ssize(x); ++i) all[set_of(i)].mean += share * x[i];
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    Moments& set = all[set_of(i)];
    set.variance += share * (x[i] - set.mean) * (x[i] - set.mean);
  }
  return all;
}

TEST_P(EveryTarget, BatchNormInChunksMatchesAPlainLoop) {
  for_rounds(16, [&] {
    const int64_t rows = between(2, 4), channels = between(1, across(2)), places = between(1, 6),
                  chunk = between(1, rows);
    const int64_t count = rows * channels * places;
    const bool affine = coin();
    const Floats x = random_vectors(count), dy = random_vectors(count), y = vectors(count), dx = vectors(count);
    const Floats weight = random_vectors(channels), bias = random_vectors(channels);
    const Floats mean = random_vectors(channels), variance = random_vectors(channels, 0.5, 2);
    const Floats next_mean = vectors(channels), next_variance = vectors(channels);
    const Floats dweight = vectors(channels), dbias = vectors(channels),
                 statistics = vectors(channels * kStatisticsPerChannel);
    const BatchNorm norm{rows, channels, places, /*from_batch=*/coin(), /*rectify=*/coin(), statistics.data()};
    const NormSettings settings{affine ? weight.data() : nullptr,
                                affine ? bias.data() : nullptr,
                                mean.data(),
                                variance.data(),
                                next_mean.data(),
                                next_variance.data(),
                                per_lane(0.1, 0.9),
                                per_lane(0.01, 0.1)};

    const auto for_chunks = [&](auto kernel, const auto&... tensors) {
      for (int64_t first = 0; first < rows; first += chunk) {
        kernel(simd(), norm, {first, std::min(chunk, rows - first)},
               tensors.data() + first * channels * places * simd().lanes()...);
      }
    };
    for_chunks(observe, x);
    finalise(simd(), norm, settings);
    for_chunks(normalise, x, y);
    for_chunks(observe_gradient, x, dy);
    finalise_gradient(simd(), norm, affine ? dweight.data() : nullptr, affine ? dbias.data() : nullptr);
    for_chunks(normalise_backward, x, dy, dx);

    const auto channel_of = [&](int64_t i) { return i / places % channels; };
    const Plain plain({&x, &weight, &bias, &mean, &variance}, [&](const Lane& in, int64_t lane) {
      const std::vector<Moments> batch = moments_of(in[0], channels, channel_of);
      Doubles result(count);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t c = channel_of(i);
        const Moments used = norm.from_batch ? batch[c] : Moments{in[3][c], in[4][c]};
        result[i] = (in[0][i] - used.mean) / std::sqrt(used.variance + settings.eps[lane]);
        if (affine) result[i] = result[i] * in[1][c] + in[2][c];
        if (norm.rectify) result[i] = std::max(result[i], 0.0);
      }
      return result;
    });
    EXPECT_TRUE(plain.gives(y));
    EXPECT_TRUE(plain.has_gradient(0, dy, dx));
    if (affine) {
      EXPECT_TRUE(plain.has_gradient(1, dy, dweight));
      EXPECT_TRUE(plain.has_gradient(2, dy, dbias));
    }
    if (!norm.from_batch) return;

    const auto blended = [&](const Floats& running, double Moments::* moment, double factor) {
      return Plain({&x, &running}, [&, moment, factor](const Lane& in, int64_t lane) {
        const std::vector<Moments> batch = moments_of(in[0], channels, channel_of);
        Doubles next = in[1];
        for (int64_t c = 0; c < channels; ++c)
          next[c] += settings.momentum[lane] * (factor * batch[c].*moment - next[c]);
        return next;
      });
    };
    const auto terms = static_cast<double>(rows * places);
    EXPECT_TRUE(blended(mean, &Moments::mean, 1).gives(next_mean));
    EXPECT_TRUE(blended(variance, &Moments::variance, terms / (terms - 1)).gives(next_variance));
  });
}

TEST_P(EveryTarget, LayerAndGroupNormMatchAPlainLoop) {
  for_rounds(12, [&] {
    const int64_t rows = between(1, across(2)), groups = between(1, 2), channels = between(1, 5),
                  places = between(1, 3);
    const int64_t count = rows * groups * channels * places;
    const bool affine = coin();
    const Floats x = random_vectors(count), dy = random_vectors(count), y = vectors(count), dx = vectors(count);
    const Floats weight = random_vectors(groups * channels), bias = random_vectors(groups * channels);
    const Floats dweight = vectors(groups * channels), dbias = vectors(groups * channels),
                 moments = vectors(rows * groups * 2);
    const auto if_affine = [&](const Floats& floats) { return affine ? floats.data() : nullptr; };
    const LayerNorm norm{rows,
                         groups,
                         channels,
                         places,
                         per_lane(0.01, 0.1),
                         if_affine(weight),
                         if_affine(bias),
                         if_affine(dweight),
                         if_affine(dbias),
                         moments.data()};
    layer_norm(simd(), norm, x.data(), y.data());
    layer_norm_backward(simd(), norm, x.data(), dy.data(), dx.data());

    const auto group_of = [&](int64_t i) { return i / (channels * places); };
    const Plain plain({&x, &weight, &bias}, [&](const Lane& in, int64_t lane) {
      const std::vector<Moments> all = moments_of(in[0], rows * groups, group_of);
      Doubles result(count);
      for (int64_t i = 0; i < count; ++i) {
        const int64_t c = i / places % (groups * channels);
        result[i] = (in[0][i] - all[group_of(i)].mean) / std::sqrt(all[group_of(i)].variance + norm.eps[lane]);
        if (affine) result[i] = result[i] * in[1][c] + in[2][c];
      }
      return result;
    });
    EXPECT_TRUE(plain.gives(y));
    EXPECT_TRUE(plain.has_gradient(0, dy, dx));
    if (!affine) return;
    EXPECT_TRUE(plain.has_gradient(1, dy, dweight));
    EXPECT_TRUE(plain.has_gradient(2, dy, dbias));
  });
}

}  // namespace
}  // namespace hfta::fused::cpu::test
