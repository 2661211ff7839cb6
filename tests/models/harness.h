#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <vector>

#include "fused/fuser.h"

namespace hfta::fused::test {

inline constexpr int64_t kTrials = 3;

// A suite that runs on the CPU, and on a GPU where there is one.
class OnDevice : public testing::TestWithParam<c10::DeviceType> {
 protected:
  void SetUp() override;
  [[nodiscard]] static c10::Device device() { return GetParam(); }
};

#define HFTA_ON_EACH_DEVICE(suite)                                          \
  INSTANTIATE_TEST_SUITE_P(, suite, testing::Values(c10::kCPU, c10::kCUDA), \
                           [](const auto& one) { return one.param == c10::kCPU ? "Cpu" : "Cuda"; })

// While it exists, lane kernels use one of the instruction sets that this machine has. They take turns as `turn` counts
// up.
class OnInstructionSet {
 public:
  explicit OnInstructionSet(int64_t turn);
  OnInstructionSet(const OnInstructionSet&) = delete;
  OnInstructionSet& operator=(const OnInstructionSet&) = delete;
  ~OnInstructionSet();
};

// A batch on the CPU. It is called with LibTorch's generator seeded, and its real numbers may be of any type.
using BatchMaker = std::function<Batch()>;

// Changes the type of a module's real weights. Module::to would change its counters too.
void convert(torch::nn::Module& module, at::ScalarType dtype);

// kTrials recipes, each with its own seed and optimizer settings.
std::vector<Recipe> recipes_of(const std::function<Task(int64_t trial)>& build, size_t phases = 1);

// Batches that always have the rows of `make`'s, for a Fuser.
Examples examples_of(const BatchMaker& make, c10::Device device, at::ScalarType dtype);

struct Comparison {
  c10::Device device = c10::kCPU;
  at::ScalarType dtype = at::kDouble;
  std::string kernels = "aten";
  int64_t steps = 2;
  c10::Device solo_device = c10::kCPU;
};

// The recipes must form one array, with no operator in the loop over trials, whose steps a GPU can replay. It then
// trains beside each trial's module alone, and at each step their losses, gradients, weights, buffers and evaluations
// must agree. Every step starts from equal weights, since training amplifies rounding. Gives the array's plan.
ArrayPlan expect_same_as_solo(const std::vector<Recipe>& recipes, const BatchMaker& make, const Comparison& how);

}  // namespace hfta::fused::test
