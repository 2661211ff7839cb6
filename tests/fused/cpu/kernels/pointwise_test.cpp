#include <algorithm>
#include <cmath>
#include <map>
#include <numbers>

#include "fused/core/keys.h"
#include "fused/cpu/kernels/dropout.h"
#include "fused/cpu/kernels/elementwise.h"
#include "fused/cpu/kernels/loss.h"
#include "fused/cpu/kernels/update.h"

#include "tests/fused/cpu/kernels/plain.h"

namespace hfta::fused::cpu::test {
namespace {

// Each of `count` results is a function of its index.
Plain by_index(const std::vector<const Floats*>& inputs, int64_t count,
               const std::function<double(const Lane& in, int64_t i, int64_t lane)>& function) {
  return {inputs, [=](const Lane& in, int64_t lane) {
            Doubles result(count);
            for (int64_t i = 0; i < count; ++i) result[i] = function(in, i, lane);
            return result;
          }};
}

double logistic(double x) { return 1 / (1 + std::exp(-x)); }

TEST_P(EveryTarget, ActivationsMatchTheirFormulas) {
  using Kind = Activation::Kind;
  const std::map<Kind, double (*)(double x, double slope)> formulas = {
      {Kind::kRelu, [](double x, double) { return std::max(x, 0.0); }},
      {Kind::kLeakyRelu, [](double x, double slope) { return x > 0 ? x : slope * x; }},
      {Kind::kElu, [](double x, double slope) { return x > 0 ? x : slope * std::expm1(x); }},
      {Kind::kGelu, [](double x, double) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; }},
      {Kind::kSilu, [](double x, double) { return x * logistic(x); }},
      {Kind::kTanh, [](double x, double) { return std::tanh(x); }},
      {Kind::kSigmoid, [](double x, double) { return logistic(x); }},
      {Kind::kRelu6, [](double x, double) { return std::clamp(x, 0.0, 6.0); }},
      {Kind::kHardSigmoid, [](double x, double) { return std::clamp(x / 6 + 0.5, 0.0, 1.0); }},
      {Kind::kHardSwish, [](double x, double) { return x * std::clamp(x / 6 + 0.5, 0.0, 1.0); }}};
  for (const auto& formula : formulas) {
    SCOPED_TRACE(static_cast<int>(formula.first));
    const Activation activation{formula.first, per_lane(0, 1)};
    const int64_t count = between(10, 20);
    const Floats x = random_vectors(count, -8, 8), dy = random_vectors(count), y = vectors(count), dx = vectors(count);
    activate(simd(), activation, x.data(), y.data(), count);
    activate_backward(simd(), activation, x.data(), y.data(), dy.data(), dx.data(), count);
    const Plain plain = by_index(
        {&x}, count, [&](auto& in, auto i, auto lane) { return formula.second(in[0][i], activation.slope[lane]); });
    EXPECT_TRUE(plain.gives(y));
    EXPECT_TRUE(plain.has_gradient(0, dy, dx));
    x[0] = NAN;
    activate(simd(), activation, x.data(), y.data(), count);
    EXPECT_TRUE(std::isnan(y[0]));
  }
}

TEST_P(EveryTarget, DistancesMatchTheirFormulas) {
  const std::map<Distance, double (*)(double x, double target)> formulas = {
      {Distance::kSquared, [](double x, double target) { return (x - target) * (x - target); }},
      {Distance::kAbsolute, [](double x, double target) { return std::abs(x - target); }},
      {Distance::kLogistic, [](double x, double target) {
         return -target * std::log(logistic(x)) - (1 - target) * std::log(logistic(-x));
       }}};
  for (const auto& formula : formulas) {
    SCOPED_TRACE(static_cast<int>(formula.first));
    const int64_t count = between(1, 20);
    const Floats x = random_vectors(count, -3, 3), targets = random_floats(count, 0, 1), one = random_vectors(1, 1, 1);
    const Floats mean = vectors(1), slopes = vectors(count);
    mean_distance(simd(), formula.first, x.data(), targets.data(), count, mean.data(), slopes.data());
    const Plain plain({&x}, [&](const Lane& in, int64_t) {
      double sum = 0;
      for (int64_t i = 0; i < count; ++i) sum += formula.second(in[0][i], targets[i]);
      return Doubles{sum / static_cast<double>(count)};
    });
    EXPECT_TRUE(plain.gives(mean));
    EXPECT_TRUE(plain.has_gradient(0, one, slopes));
  }
}

TEST_P(EveryTarget, DropoutDrawsAsTheScalarHashDoes) {
  for (const int64_t seeds : {int64_t{1}, int64_t{2}, simd().lanes()}) {
    const int64_t count = 301;
    Dropout dropout;
    for (int64_t lane = 0; lane < simd().lanes(); ++lane) {
      dropout.key[lane] = absorb(1, lane * seeds / simd().lanes());
      dropout.rate[lane] =
          GetParam().is_single ? 0.3 : static_cast<double>(lane) / static_cast<double>(simd().lanes() - 1);
    }
    const Floats x = random_vectors(count), y = vectors(count);
    drop(simd(), dropout, x.data(), y.data(), count);
    EXPECT_TRUE(by_index({&x}, count, [&](auto& in, auto i, auto lane) {
                  return dropout_draw(dropout.key[lane], i) < dropout_threshold(dropout.rate[lane])
                             ? 0
                             : in[0][i] / (1 - dropout.rate[lane]);
                }).gives(y));

    const Floats dy = random_vectors(count), dx = vectors(count);
    drop_and_rectify_backward(simd(), dropout, y.data(), dy.data(), dx.data(), count);
    EXPECT_TRUE(by_index({&y, &dy}, count, [&](auto& in, auto i, auto lane) {
                  return in[0][i] > 0 ? in[1][i] / (1 - dropout.rate[lane]) : 0;
                }).gives(dx));
  }
}

TEST_P(EveryTarget, OneTrialsDropoutFactorsAreThoseOfTheScalarHashAtAnyLength) {
  for (int64_t count = 0; count <= 70; ++count) {
    const uint64_t key = absorb(2, count);
    const double rate = static_cast<double>(count % 11) / 10;
    std::vector<float> got(count + 2, -1), wanted = got;  // With a float on each side that must stay.
    drop_one_trial(Simd(), key, rate, nullptr, got.data() + 1, count);
    for (int64_t i = 0; i < count; ++i) {
      wanted[i + 1] = dropout_draw(key, i) < dropout_threshold(rate) ? 0 : static_cast<float>(1 / (1 - rate));
    }
    EXPECT_EQ(got, wanted) << count;
  }
}

TEST_P(EveryTarget, UpdatesMatchTheScalarFormulas) {
  if (GetParam().is_single) GTEST_SKIP() << "a single trial is updated on whole vectors";
  for_rounds(12, [&] {
    const int64_t start = between(0, 2), count = between(1, 9), shift = between(0, 3), step = between(0, 1);
    const auto formula_in = [&](int64_t lane) { return (shift + step * lane) % kFormulaCount; };  // One, or all.
    const Floats weights = random_vectors(start + count), gradients = random_vectors(count);
    const Floats first = random_vectors(start + count, 0, 1), second = random_vectors(start + count, 0, 1);
    Update update{.weights = weights.data(), .first = first.data(), .second = second.data()};
    for (int64_t lane = 0; lane < kMostLanes; ++lane) update.lanes_of[formula_in(lane)] |= uint64_t{1} << lane;
    for (PerLane<float>& coefficient : update.coefficients) coefficient = per_lane(0.1, 1);
    const auto updated = [&](size_t which) {
      return by_index({&weights, &first, &second, &gradients}, start + count, [&, which](auto& in, auto i, auto lane) {
        Coefficients<double> own;
        for (size_t c = 0; c < own.size(); ++c) own[c] = update.coefficients[c][lane];
        std::array state = {in[0][i], in[1][i], in[2][i]};
        if (i >= start)
          apply_formula(static_cast<Formula>(formula_in(lane)), own, in[3][i - start], state[0], state[1], state[2]);
        return state[which];
      });
    };
    const std::array wanted = {updated(0), updated(1), updated(2)};
    apply_update(simd(), update, start, count, gradients.data());
    EXPECT_TRUE(wanted[0].gives(weights));
    EXPECT_TRUE(wanted[1].gives(first));
    EXPECT_TRUE(wanted[2].gives(second));
  });
}

TEST_P(EveryTarget, ArithmeticMatchesAPlainLoop) {
  for_rounds(4, [&] {
    const int64_t count = between(1, 20);
    const PerLane<float> a = per_lane(-1, 1), b = per_lane(-1, 1);
    const Floats x = random_vectors(count), z = random_vectors(count), numbers = random_floats(count),
                 y = vectors(count);
    const auto y_is = [&](const auto& function) { return by_index({&x, &z}, count, function).gives(y); };
    combine(simd(), a, x.data(), b, z.data(), y.data(), count);
    EXPECT_TRUE(y_is([&](auto& in, auto i, auto lane) { return a[lane] * in[0][i] + b[lane] * in[1][i]; }));
    combine(simd(), a, x.data(), b, nullptr, y.data(), count);
    EXPECT_TRUE(y_is([&](auto& in, auto i, auto lane) { return a[lane] * in[0][i] + b[lane]; }));
    multiply_each(simd(), x.data(), z.data(), y.data(), count);
    EXPECT_TRUE(y_is([&](auto& in, auto i, auto) { return in[0][i] * in[1][i]; }));
    broadcast(simd(), numbers.data(), y.data(), count);
    add(simd(), x.data(), y.data(), count);
    EXPECT_TRUE(y_is([&](auto& in, auto i, auto) { return numbers[i] + in[0][i]; }));
    for (int64_t i = 0; i < z.size(); ++i) z[i] = coin() ? z[i] : 0;
    for (const bool where : {false, true}) {
      fill_masked(simd(), x.data(), z.data(), where, a, y.data(), count);
      EXPECT_TRUE(y_is([&](auto& in, auto i, auto lane) { return (in[1][i] != 0) == where ? a[lane] : in[0][i]; }));
    }
  });
}

TEST_P(EveryTarget, GatherTakesStepsOfAnySign) {
  const std::vector<CopyRun> runs = {{0, 0, 2, 4}, {4, 6, -1, 3}, {7, 1, 0, 6}};
  const std::vector<size_t> sources = {0, 2, 4, 6, 6, 5, 4, 1, 1, 1, 1, 1, 1};
  const Floats x = random_vectors(7), dy = random_vectors(13), y = vectors(13), dx = random_vectors(7, 0, 0);
  gather(simd(), runs, x.data(), y.data());
  gather_backward(simd(), runs, dy.data(), dx.data());
  const Plain plain = by_index({&x}, 13, [&](auto& in, auto i, auto) { return in[0][sources[i]]; });
  EXPECT_TRUE(plain.gives(y));
  EXPECT_TRUE(plain.has_gradient(0, dy, dx));
}

TEST_P(EveryTarget, SumsMatchAPlainLoop) {
  for_rounds(8, [&] {
    const int64_t rows = between(1, 9), channels = between(1, 9), places = between(1, 9),
                  count = rows * channels * places;
    const Floats x = random_vectors(count), by_channel = random_vectors(channels),
                 by_column = vectors(channels * places);
    const Plain channel_sums({&x, &by_channel}, [&](const Lane& in, int64_t) {
      Doubles sums = in[1];
      for (int64_t i = 0; i < count; ++i) sums[i / places % channels] += in[0][i];
      return sums;
    });
    add_channel_sums(simd(), x.data(), rows, channels, places, by_channel.data());
    EXPECT_TRUE(channel_sums.gives(by_channel));

    const Plain column_sums({&x}, [&](const Lane& in, int64_t) {
      Doubles sums(channels * places);
      for (size_t i = 0; i < in[0].size(); ++i) sums[i % sums.size()] += in[0][i];
      return sums;
    });
    sum_rows(simd(), x.data(), rows, channels * places, by_column.data());
    EXPECT_TRUE(column_sums.gives(by_column));

    if (GetParam().is_single) return;  // Its optimizer sums squares through ATen.
    PerLane<double> squares{}, wanted{};
    add_squares(simd(), x.data(), count, squares);
    for (int64_t i = 0; i < x.size(); ++i) wanted[i % simd().lanes()] += static_cast<double>(x[i]) * x[i];
    for (int64_t lane = 0; lane < simd().lanes(); ++lane) EXPECT_NEAR(squares[lane], wanted[lane], 1e-5 * wanted[lane]);
  });
}

}  // namespace
}  // namespace hfta::fused::cpu::test
