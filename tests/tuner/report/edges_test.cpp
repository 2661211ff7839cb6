#include "tuner/report/analysis.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace hfta::tuner {
namespace {

TEST(Edges, AWinnerIsWarnedOfOnlyAtAnEndThatCanBePassed) {
  const Sweep sweep = parse_sweep(R"(
method: random
data: table.csv
parameters:
  optimizer: [sgd, adam, adamw]
  lr: {distribution: log_uniform_values, min: 1e-4, max: 1}
  dropout: {min: 0, max: 1}
  momentum: {min: 0.1, max: 0.9, step: 0.1}
  weight_decay: {distribution: log_normal, mu: -9, sigma: 1}
  width: [512, 8, 16]
  depth: [1, 2]
  seed: [1, 2, 3])",
                                  "sweep.yaml");
  struct Case {
    std::string name;
    search::Value value;
    std::string warning;
  };
  const std::vector<Case> cases = {
      {"lr", 0.00012, "lr = 0.00012 is at the low end of its range, 0.0001 to 1. A lower value may do better."},
      {"lr", 0.001, ""},
      {"lr", 0.7, "high end"},
      {"lr", 2.0, ""},
      {"dropout", 0.001, ""},
      {"dropout", 0.999, ""},
      {"momentum", 0.9, "high end"},
      {"momentum", 0.8, ""},
      {"weight_decay", 1e-12, ""},
      {"width", int64_t{8}, "low end of its range, 8 to 512"},
      {"width", int64_t{16}, ""},
      {"depth", int64_t{2}, ""},
      {"seed", int64_t{3}, ""},
      {"optimizer", std::string("sgd"), ""}};
  for (const auto& [name, value, warning] : cases) {
    const std::vector<std::string> warnings = edge_warnings(sweep, {{name, value}});
    ASSERT_EQ(warnings.size(), warning.empty() ? 0 : 1) << name << " = " << search::to_text(value);
    EXPECT_THAT(warnings, testing::Each(testing::HasSubstr(warning)));
  }
}

}  // namespace
}  // namespace hfta::tuner
