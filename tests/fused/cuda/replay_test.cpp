#include <ATen/ops/empty_like.h>
#include <ATen/ops/eye.h>
#include <ATen/ops/linalg_inv.h>
#include <ATen/ops/mse_loss.h>
#include <ATen/ops/randn_like.h>
#include <gmock/gmock.h>
#include <torch/nn/modules/linear.h>

#include "fused/core/errors.h"
#include "fused/cuda/runtime/runtime.h"
#include "fused/state/loss_log.h"
#include "tests/fused/support.h"

namespace hfta::fused::test {
namespace {

using Replays = OnTarget;
INSTANTIATE_TEST_SUITE_P(, Replays, testing::Values(kOnCuda, kOnCudaAten), testing::PrintToStringParamName());

TEST_P(Replays, LossesThatFillTheirRoomOnTheDeviceAllCount) {
  constexpr int64_t kWidth = 1 << 16;  // So that only four steps have room.
  LossLog log(kWidth);
  const at::Tensor ones = batch_of(1, 0)[0].new_ones({kWidth}).to(GetParam().device);
  for (int64_t step = 1; step <= 11; ++step) {
    log.record(ones.mul(step));
    log.count_step(2);
    if (step % 5 != 0) continue;
    EXPECT_EQ(log.totals().sums[7].item<double>(), step * (step + 1));
  }
  EXPECT_EQ(log.totals().sums[7].item<double>(), 11 * 12);
  EXPECT_EQ(log.totals().rows[7].item<int64_t>(), 22);
}

// Two trials of a linear layer, whose result goes through `last` on its way to the loss.
std::vector<Recipe> recipes_ending_in(const std::function<at::Tensor(const at::Tensor&)>& last) {
  const Design design = [=](torch::nn::Module& module) -> Loss {
    torch::nn::Linear layer = module.register_module("layer", torch::nn::Linear(kInputs, kClasses));
    return [=](const Batch& batch) mutable { return at::mse_loss(last(layer(batch[0])), batch[2]); };
  };
  return {recipe_of(design, 0), recipe_of(design, 1)};
}

void expect_replayed(const Target& target) {
  Sweep sweep({mlp_recipe(0, OptimizerKind::kAdam, {.width = 7, .dropout = 0.3}),
               mlp_recipe(1, OptimizerKind::kAdam, {.width = 7, .dropout = 0.5})},
              target.options());
  expect_same_as_alone(sweep, 12);
  EXPECT_EQ(sweep.array(0).why_eager(), "");
}

TEST_P(Replays, DrawNewMasksAtEveryStepOfEveryShape) { expect_replayed(GetParam()); }

TEST_P(Replays, AStepThatWaitsForTheGpuRunsEagerlyAndHarmsNoLaterArray) {
  Sweep sweep(recipes_ending_in([](const at::Tensor& y) {  // An inverse checks on the host that it exists.
                return y.mm(at::linalg_inv(y.t().mm(y) / 50 + at::eye(kClasses, y.options())));
              }),
              GetParam().options());
  ASSERT_EQ(sweep.plans.size(), 1) << sweep.plans[0].reason;
  expect_same_as_alone(sweep, 5);
  EXPECT_THAT(sweep.array(0).why_eager(), testing::HasSubstr("a CUDA graph cannot hold its step"));
  expect_replayed(GetParam());
}

TEST_P(Replays, AnOperatorThatTheHostSeedsRunsEagerlyAndDrawsAsItsModuleDoes) {
  const std::vector<Recipe> recipes =
      recipes_ending_in([](const at::Tensor& y) { return y + at::empty_like(y).log_normal_(); });
  Fuser fuser(GetParam().options(), examples(at::kFloat, GetParam().device));
  ASSERT_EQ(fuser.plan(recipes).size(), 1);
  Array fused = fuser.make_array(recipes, GetParam().backend), modules = fuser.make_array(recipes, kUnfused);
  for (int64_t step = 0; step < 5; ++step) {
    for (Array* array : {&fused, &modules}) array->train_step(moved_to(GetParam().device, batch_at(step)));
  }
  for (const int64_t slot : {0, 1}) EXPECT_TRUE(near(fused.weights(slot), modules.weights(slot), 3e-6));
  EXPECT_THAT(fused.why_eager(), testing::HasSubstr("`log_normal_` is seeded by the host"));
  EXPECT_THAT(modules.why_eager(), testing::HasSubstr("its own module"));
}

TEST_P(Replays, TheUsualDrawsAreReplayedAndAreThoseOfTheModule) {
  const std::vector<Recipe> recipes = recipes_ending_in([](const at::Tensor& y) { return y + at::randn_like(y); });
  Fuser fuser(GetParam().options(), examples(at::kFloat, GetParam().device));
  Array fused = fuser.make_array(recipes, GetParam().backend), modules = fuser.make_array(recipes, kUnfused);
  for (int64_t step = 0; step < 5; ++step) {
    for (Array* array : {&fused, &modules}) array->train_step(moved_to(GetParam().device, batch_at(step)));
  }
  for (const int64_t slot : {0, 1}) EXPECT_TRUE(near(fused.weights(slot), modules.weights(slot), 3e-6));
  EXPECT_EQ(fused.why_unfused() + fused.why_eager(), "");
}

TEST_P(Replays, ABatchOfAnotherShapeIsStillRefused) {
  Sweep sweep({mlp_recipe(0, OptimizerKind::kSgd)}, GetParam().options());
  for (int step = 0; step < 3; ++step) sweep.train_step(batch_of(kRows, step));
  EXPECT_THROW(sweep.train_step(batch_of(kRows, 0, at::kDouble)), std::invalid_argument);
  EXPECT_THROW(sweep.train_step(batch_of(6, 0)), std::invalid_argument);
}

// The last thing that a sweep does when it is stopped, perhaps for a lack of memory.
TEST_P(Replays, CopyingStatesOutTakesNoMemoryOnTheGpu) {
  std::vector<Recipe> recipes;
  for (int64_t trial = 0; trial < 4; ++trial)
    recipes.push_back(mlp_recipe(trial, OptimizerKind::kAdam, {.width = 600}));
  Sweep sweep(recipes, GetParam().options());
  sweep.train_step(batch_at(0));
  cuda::runtime().reset_peak(sweep.device);
  const int64_t before = cuda::runtime().reserved_bytes(sweep.device).now;
  const std::vector<TrialState> states = sweep.array(0).states(std::vector<int64_t>{0, 1, 3});
  EXPECT_EQ(cuda::runtime().reserved_bytes(sweep.device).peak, before);
  EXPECT_TRUE(near(states[2].weights, sweep.weights(3), 0));
}

TEST(OutOfMemory, IsAlsoWhatCudnnSaysWhenNoAlgorithmHasRoom) {
  EXPECT_TRUE(is_out_of_memory(std::runtime_error("GET was unable to find an engine to execute this computation")));
  EXPECT_FALSE(is_out_of_memory(std::runtime_error("CUDA error: device-side assert triggered")));
}

}  // namespace
}  // namespace hfta::fused::test
