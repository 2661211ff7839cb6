// Trials of random shapes, in whatever arrays the planner makes for them, beside each one alone.
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <torch/nn/module.h>

#include <random>

#include "tests/fused/support.h"

namespace hfta::fused::test {
namespace {

// Each row becomes some tokens, which pass through blocks of random kinds and sizes, and are then averaged.
// Trials with the same `family` have the same kinds.
Design of_random_shape(uint64_t family, uint64_t seed) {
  return [=](torch::nn::Module& module) -> Loss {
    std::mt19937_64 random(seed), kinds(family);
    const auto draw = [&](int64_t low, int64_t high) {
      return low + static_cast<int64_t>(random() % (high - low + 1));
    };
    const auto weight = [&](at::IntArrayRef sizes) {
      return module.register_parameter(std::to_string(module.parameters().size()),
                                       at::randn(sizes) / std::sqrt(sizes.back()));
    };
    const auto tokens = static_cast<int64_t>(2 + kinds() % 4);
    int64_t units = draw(3, 35);
    const at::Tensor first = weight({tokens * units, kInputs});
    std::vector<std::function<at::Tensor(const at::Tensor&)>> blocks;
    for (uint64_t left = 1 + kinds() % 3; left > 0; --left) {
      const int64_t inputs = std::exchange(units, draw(3, 35));
      const at::Tensor matrix = weight({units, inputs}), gain = weight({units}), shift = weight({units});
      blocks.emplace_back([=, kind = kinds() % 5](const at::Tensor& x) {
        const at::Tensor y = at::linear(x, matrix);
        if (kind == 0) return at::dropout(y.add(shift).sigmoid(), 0.25, true).mul(gain);
        if (kind == 1) return at::layer_norm(y, {y.size(2)}, gain, shift, 0.01);
        if (kind == 2)
          return at::batch_norm(y.flatten(0, 1), gain, shift, {}, {}, true, 0.1, 0.01, false).view(y.sizes());
        if (kind == 3) return y.add(shift).softmax(-1).mul(gain);
        return at::scaled_dot_product_attention(y, y.mul(gain), y.add(shift));
      });
    }
    return [=, last = weight({kClasses, units})](const Batch& batch) {
      at::Tensor x = at::linear(batch[0], first).view({batch[0].size(0), tokens, -1});
      for (const auto& block : blocks) x = block(x);
      return at::cross_entropy_loss(at::linear(x.mean(1), last), batch[1]);
    };
  };
}

using RandomShapes = OnTarget;
INSTANTIATE_TEST_SUITE_P(, RandomShapes,
                         testing::Values(Target{"Single", c10::kCPU, "single", "single"}, kEmulated, kOnCuda,
                                         kOnCudaAten),
                         testing::PrintToStringParamName());

TEST_P(RandomShapes, TrainAsAlone) {
  std::vector<Recipe> recipes;
  for (int64_t trial = 0; trial < 15; ++trial) recipes.push_back(recipe_of(of_random_shape(trial % 5, trial), trial));
  Sweep sweep(recipes, GetParam().options());
  for (const ArrayPlan& plan : sweep.plans) ASSERT_EQ(plan.backend, GetParam().backend) << plan.reason;
  if (GetParam().backend != "single") {
    for (const ArrayPlan& plan : sweep.plans) EXPECT_GE(plan.padded_shapes, 3) << plan.why_apart;
  }
  expect_same_as_alone(sweep, 3);
}

}  // namespace
}  // namespace hfta::fused::test
