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

// Where and how arrays run. Tests on a GPU have "Cuda" in their names.
struct Target {
  const char* name;
  c10::DeviceType device;
  std::string kernels;
  std::string backend;  // What those come to.

  [[nodiscard]] FuserOptions options(int64_t width = 0) const {
    return {.device = device, .kernels = kernels, .width = width};
  }
};
inline const Target kOnLanes{"Lanes", c10::kCPU, "lanes", "lanes"};
inline const Target kOnRows{"Rows", c10::kCPU, "rows", "rows"};
inline const Target kOnAten{"Aten", c10::kCPU, "aten", "aten"};
inline const Target kEmulated{"Emulated", c10::kCPU, "cuda", "cuda"};
inline const Target kOnCuda{"Cuda", c10::kCUDA, "auto", "cuda"};
inline const Target kOnCudaAten{"CudaAten", c10::kCUDA, "aten", "aten"};
inline void PrintTo(const Target& target, std::ostream* to) { *to << target.name; }

// For SetUp.
void skip_if_absent(c10::DeviceType device);

class OnTarget : public testing::TestWithParam<Target> {
 protected:
  void SetUp() override { skip_if_absent(GetParam().device); }
};

// Features [rows, kInputs], labels [rows] and real targets [rows, kClasses].
Batch batch_of(int64_t rows, int64_t variant, at::ScalarType dtype = at::kFloat);
Batch moved_to(c10::Device device, Batch batch);
Examples examples(at::ScalarType dtype = at::kFloat, c10::Device device = c10::kCPU);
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
  Sweep(std::vector<Recipe> recipes, const FuserOptions& options, at::ScalarType dtype = at::kFloat);

  // All the recipes in one array, whatever a Fuser would plan.
  Sweep(const Target& target, std::vector<Recipe> recipes, at::ScalarType dtype = at::kFloat);

  // The batch may be on any device.
  void train_step(const Batch& batch);
  Array& array(size_t trial) { return arrays_[places_[trial].first]; }
  [[nodiscard]] int64_t slot(size_t trial) const { return places_[trial].second; }
  std::vector<NamedTensor> weights(size_t trial) { return array(trial).weights(slot(trial)); }

  std::vector<Recipe> recipes;
  c10::Device device;
  std::vector<ArrayPlan> plans;

 private:
  std::vector<Array> arrays_;
  std::vector<std::pair<size_t, int64_t>> places_;
};

// Each element is within tolerance * (1 + the largest wanted magnitude). A NaN fails, and 0 asks for equality.
testing::AssertionResult near(const std::vector<NamedTensor>& got, const std::vector<NamedTensor>& wanted,
                              double tolerance);

// Trains the sweep beside each of its trials alone on the CPU under torch::optim, and compares gradients, losses,
// weights, buffers and metrics at every step. In float32 each step starts from equal weights, since training amplifies
// rounding.
void expect_same_as_alone(Sweep& sweep, int64_t steps, at::ScalarType dtype = at::kFloat);

}  // namespace hfta::fused::test
