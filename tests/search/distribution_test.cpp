#include "search/distribution.h"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>

#include "search/random.h"
#include "search/space.h"

namespace hfta::search {
namespace {

using Shape = Range::Shape;

double at(const Distribution& distribution, double u) { return to_number(quantile(distribution, u)).value(); }

// How often each value is drawn, as a share of 20,000 draws. The standard error is at most 0.0036.
std::map<std::string, double> shares(const Distribution& distribution) {
  const Space space = {{"x", distribution}};
  std::map<std::string, double> result;
  for (uint64_t i = 0; i < 20'000; ++i) result[to_text(draw(space, derive(0, i)).at("x"))] += 1.0 / 20'000;
  return result;
}

void expect_shares(const Distribution& distribution, const std::map<std::string, double>& wanted) {
  const auto got = shares(distribution);
  ASSERT_EQ(got.size(), wanted.size());
  for (const auto& [value, share] : wanted) EXPECT_NEAR(got.at(value), share, 0.012) << value;
}

TEST(Random, IsSplitMix64) {  // Its published output for the seed 1234567. A change would alter every sweep.
  EXPECT_EQ(derive(1234567, uint64_t{0}), 6457827717110365317U);
  EXPECT_EQ(derive(1234567, uint64_t{1}), 3203168211198807973U);
  EXPECT_GT(to_unit(0), 0);
  EXPECT_LT(to_unit(~uint64_t{0}), 1);
}

TEST(Distribution, QuantilesMatchClosedForms) {
  EXPECT_DOUBLE_EQ(at(Range{Shape::kUniform, -2, 6}, 0.25), 0);
  EXPECT_NEAR(at(Range{Shape::kLogUniform, 1e-5, 1e-1}, 0.25), 1e-4, 1e-18);
  EXPECT_NEAR(at(Range{Shape::kNormal, 3, 2}, 0.975), 3 + 2 * 1.959963984540054, 1e-12);
  EXPECT_NEAR(at(Range{Shape::kNormal, 0, 1}, 1e-10), -6.361340902404056, 1e-12);
  EXPECT_NEAR(at(Range{Shape::kLogNormal, 1, 0.5}, 0.025), std::exp(1 - 0.5 * 1.959963984540054), 1e-12);
  for (const double u : {1e-6, 0.1, 0.5, 0.93}) {
    EXPECT_NEAR(at(Range{Shape::kBeta, 3, 1}, u), std::cbrt(u), 1e-12);
    EXPECT_NEAR(at(Range{Shape::kBeta, 1, 4}, u), 1 - std::pow(1 - u, 0.25), 1e-12);
    EXPECT_NEAR(at(Range{Shape::kBeta, 0.5, 0.5}, u), std::pow(std::sin(u * std::numbers::pi / 2), 2), 1e-12);
  }
}

TEST(Distribution, QuantilesOfIsTheReverse) {
  for (const Range& range :
       {Range{Shape::kUniform, -2, 6}, Range{Shape::kLogUniform, 1e-5, 3}, Range{Shape::kBeta, 2, 5},
        Range{Shape::kNormal, 3, 2}, Range{.shape = Shape::kLogNormal, .highest = 2}}) {
    for (const double u : {0.001, 0.3, 0.77}) {
      EXPECT_NEAR(quantiles_of(range, quantile(range, u)).value().middle(), u, 1e-12);
      Range rounded = range;
      rounded.q = 0.1;
      const Span span = quantiles_of(rounded, quantile(rounded, u)).value();
      EXPECT_LE(span.low, u + 1e-12);
      EXPECT_GE(span.high, u - 1e-12);
    }
  }
  EXPECT_FALSE(quantiles_of(Range{Shape::kUniform, 0, 1}, 1.5));
  EXPECT_FALSE(quantiles_of(Range{Shape::kUniform, 0, 1, 0.25}, 0.3));
  EXPECT_FALSE(quantiles_of(Range{Shape::kUniform, 0, 1}, "text"));
}

TEST(Distribution, StepsAreEquallyLikely) {
  expect_shares(Steps{.first = 1, .stride = 3, .last_index = 3}, {{"1", 0.25}, {"4", 0.25}, {"7", 0.25}, {"10", 0.25}});
}

TEST(Distribution, DecimalStepsHaveNoRoundOff) {
  const Steps steps = decimal_steps(-0.3, 0.7, 0.1).value();
  const std::vector<double> wanted = {-0.3, -0.2, -0.1, 0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7};
  ASSERT_EQ(count_values(steps), wanted.size());
  for (size_t i = 0; i < wanted.size(); ++i) {
    EXPECT_EQ(value_at(steps, i), Value(wanted[i]));
    EXPECT_EQ(index_of(steps, wanted[i]), i);
  }
  EXPECT_FALSE(index_of(steps, 0.1 + 0.2));
  EXPECT_EQ(value_at(decimal_steps(1e-30, 5e-30, 1e-30).value(), 2), Value(3e-30));
  EXPECT_EQ(count_values(decimal_steps(-1, -0.05, 0.1).value()), 10);
  EXPECT_FALSE(decimal_steps(0, 1, 1e-20));
}

TEST(Distribution, StepsSpanAllIntegers) {
  const Steps steps{.first = std::numeric_limits<int64_t>::min(), .last_index = ~uint64_t{1}};
  EXPECT_EQ(value_at(steps, ~uint64_t{1}), Value(std::numeric_limits<int64_t>::max() - 1));
  EXPECT_EQ(index_of(steps, int64_t{1}), (uint64_t{1} << 63) + 1);
}

TEST(Distribution, RoundingGivesTheEndsHalfAChance) {
  expect_shares(Range{Shape::kUniform, 0, 0.3, 0.1},
                {{"0", 1. / 6}, {"0.1", 1. / 3}, {"0.2", 1. / 3}, {"0.3", 1. / 6}});
  expect_shares(Range{Shape::kUniform, 0.35, 0.55, 0.1}, {{"0.4", 0.5}, {"0.5", 0.5}});
  EXPECT_EQ(count_values(Range{Shape::kUniform, 0.35, 0.55, 0.1}), 2);
  EXPECT_EQ(count_values(Range{Shape::kNormal, 0, 1, 1}), std::nullopt);
}

TEST(Distribution, ProbabilitiesAreFollowed) {
  expect_shares(Choice{{true, "b", Value()}, {2, 7, 1}}, {{"true", 0.2}, {"b", 0.7}, {"null", 0.1}});
}

TEST(Distribution, CutOffsKeepTheShape) {
  const Range half{.shape = Shape::kNormal, .lowest = 0};
  EXPECT_NEAR(at(half, 0.95), 1.959963984540054, 1e-12);
  EXPECT_GE(at(half, to_unit(0)), 0);
  EXPECT_LT(at(Range{Shape::kUniform, 0.999, 1}, to_unit(~uint64_t{0})), 1);
}

TEST(Draw, ParametersAreIndependentAndDoNotDisturbEachOther) {
  const Space two = {{"a", Range()}, {"b", Range()}};
  double covariance = 0;
  for (uint64_t key = 0; key < 5000; ++key) {
    const Params params = draw(two, key);
    covariance += (std::get<double>(params.at("a")) - 0.5) * (std::get<double>(params.at("b")) - 0.5) / 5000;
    ASSERT_EQ(draw({two[1]}, key).at("b"), params.at("b"));
  }
  EXPECT_NEAR(12 * covariance, 0, 0.045);  // The correlation, to three standard errors.
}

}  // namespace
}  // namespace hfta::search
