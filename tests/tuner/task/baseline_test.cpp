#include "tuner/task/baseline.h"

#include <gtest/gtest.h>

#include <cmath>

#include "tests/tuner/base/scratch_folder.h"

namespace hfta::tuner {
namespace {

storage::Metrics baseline_of(const std::string& train, const std::string& validation, const std::string& test) {
  const ScratchFolder folder;
  const Dataset dataset({.path = folder.write("train.csv", train),
                         .validation_path = folder.write("validation.csv", validation),
                         .test_path = folder.write("test.csv", test)});
  return trivial_baseline({}, dataset).value().metrics;
}

TEST(Baseline, GuessesTheMostCommonClassOfTheTrainingRows) {
  const storage::Metrics metrics =
      baseline_of("x,y\n1,b\n5,b\n2,b\n7,a\n", "x,y\n1,a\n5,a\n2,a\n3,b\n", "x,y\n4,b\n4,b\n");
  EXPECT_DOUBLE_EQ(metrics.at("val_accuracy"), 0.25);
  EXPECT_DOUBLE_EQ(metrics.at("val_balanced_accuracy"), 0.5);
  EXPECT_DOUBLE_EQ(metrics.at("val_f1"), 0.4);
  EXPECT_DOUBLE_EQ(metrics.at("val_auc"), 0.5);
  EXPECT_DOUBLE_EQ(metrics.at("val_loss"), -(3 * std::log(0.25) + std::log(0.75)) / 4);
  EXPECT_DOUBLE_EQ(metrics.at("test_accuracy"), 1);
  EXPECT_TRUE(std::isnan(metrics.at("test_auc")));
}

TEST(Baseline, GuessesTheMeanOfTheTrainingRowsInTheTargetsUnits) {
  const storage::Metrics metrics = baseline_of("x,y\n1,10.5\n5,30.5\n", "x,y\n1,23.5\n5,27.5\n", "x,y\n4,19.5\n");
  EXPECT_NEAR(metrics.at("val_mae"), 5, 1e-6);  // Targets are float32.
  EXPECT_NEAR(metrics.at("val_rmse"), std::sqrt(29), 1e-6);
  EXPECT_NEAR(metrics.at("val_loss"), 0.29, 1e-6);
  EXPECT_NEAR(metrics.at("val_r2"), 1 - 58.0 / 8, 1e-5);
  EXPECT_NEAR(metrics.at("test_mae"), 1, 1e-6);
}

}  // namespace
}  // namespace hfta::tuner
