#pragma once

#include <gtest/gtest.h>
#include <torch/nn/module.h>

#include <functional>
#include <memory>
#include <vector>

#include "fused/fuser.h"
#include "models/mlp.h"

namespace hfta::fused::test {

inline constexpr int64_t kInputs = 5;
inline constexpr int64_t kClasses = 3;
inline constexpr int64_t kRows = 11;
inline constexpr int64_t kLastRows = 4;  // A batch that is not full.

// Features [rows, kInputs], labels [rows] and real targets [rows, kClasses].
Batch batch_of(int64_t rows, int64_t variant, at::ScalarType dtype = at::kFloat);
Examples examples(at::ScalarType dtype = at::kFloat);
// Every third batch is a short one.
Batch batch_at(int64_t step, at::ScalarType dtype = at::kFloat);

// Optimizer settings that differ, in every field, from those of any other trial.
OptimizerSettings settings_of(OptimizerKind kind, int64_t trial);

// A trial with a seed and settings of its own. It evaluates to its loss and accuracy.
Recipe mlp_recipe(int64_t trial, OptimizerKind kind, models::MlpOptions options = {.width = 7},
                  at::ScalarType dtype = at::kFloat, double label_smoothing = 0);

// A module with whatever `design` registers, whose loss is the function that `design` returns.
using Loss = std::function<at::Tensor(const Batch&)>;
using Design = std::function<Loss(torch::nn::Module&)>;
Recipe recipe_of(const Design& design, int64_t trial, at::ScalarType dtype = at::kFloat);

// Recipes in whatever arrays a Fuser plans for them.
class Sweep {
 public:
  Sweep(std::vector<Recipe> recipes, FuserOptions options, at::ScalarType dtype = at::kFloat);

  void train_step(const Batch& batch);
  Array& array(size_t trial) { return arrays_[places_[trial].first]; }
  [[nodiscard]] int64_t slot(size_t trial) const { return places_[trial].second; }
  std::vector<NamedTensor> weights(size_t trial) { return array(trial).weights(slot(trial)); }

  std::vector<Recipe> recipes;
  std::vector<ArrayPlan> plans;

 private:
  std::vector<Array> arrays_;
  std::vector<std::pair<size_t, int64_t>> places_;
};

// Each element is within tolerance * (1 + the largest wanted magnitude). A NaN fails, and 0 asks for equality.
testing::AssertionResult near(const std::vector<NamedTensor>& got, const std::vector<NamedTensor>& wanted,
                              double tolerance);

// Trains the sweep beside each of its trials alone under torch::optim, and compares gradients, losses, weights,
// buffers and metrics at every step. In float32 each step starts from equal weights, since training amplifies rounding.
void expect_same_as_alone(Sweep& sweep, int64_t steps, at::ScalarType dtype = at::kFloat);

}  // namespace hfta::fused::test
