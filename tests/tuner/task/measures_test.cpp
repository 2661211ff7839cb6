#include "tuner/task/measures.h"

#include <gtest/gtest.h>

#include <array>
#include <cmath>

// The corners, with scikit-learn's values. tests/python/test_predict.py compares whole sweeps with it.
namespace hfta::tuner {
namespace {

TEST(Measures, AClassWithNoRowsCountsForF1OnlyIfItWasGuessed) {
  ClassCounts counts(4);
  counts.add(0, 0, 3);
  counts.add(0, 2);
  counts.add(1, 1);
  counts.add(1, 0);
  EXPECT_DOUBLE_EQ(counts.balanced_accuracy(), (0.75 + 0.5) / 2);
  EXPECT_DOUBLE_EQ(counts.f1(), (0.75 + 2.0 / 3 + 0) / 3);
}

TEST(Measures, TiedScoresCountHalfAndOneClassHasNoArea) {
  const std::array scores = {0.1F, 0.5F, 0.5F, 0.9F};
  EXPECT_DOUBLE_EQ(area_under_roc(scores, std::array<int64_t, 4>{0, 0, 1, 1}, 1), 0.875);
  EXPECT_TRUE(std::isnan(area_under_roc(scores, std::array<int64_t, 4>{1, 1, 1, 1}, 1)));
}

TEST(Measures, R2SurvivesALargeMeanAndAConstantTruth) {
  Errors far, constant;
  for (const double step : {0.0, 1.0, 2.0}) {
    far.add(std::array{1e12 + step}, std::array{1e12 + step + 0.5});
    constant.add(std::array{7.0, 7.0}, std::array{7.0, step});
  }
  EXPECT_DOUBLE_EQ(far.r2(), 1 - 0.75 / 2);
  EXPECT_DOUBLE_EQ(constant.r2(), 0.5);
}

}  // namespace
}  // namespace hfta::tuner
