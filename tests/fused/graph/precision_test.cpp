#include <ATen/ops/conv2d.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/mse_loss.h>
#include <ATen/ops/randn.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "tests/fused/solo.h"
#include "tests/fused/support.h"

namespace hfta::fused::test {
namespace {

const Target kOnCpu{"Cpu", c10::kCPU, "auto", "rows"};

using Precisions = OnTarget;
INSTANTIATE_TEST_SUITE_P(, Precisions, testing::Values(kOnCpu, kEmulated, kOnCuda), testing::PrintToStringParamName());

// With a `type` other than float32, it makes the casts that a precision stands for by itself.
Design small_network(at::ScalarType type, double loss_factor = 1) {
  return [=](torch::nn::Module& module) -> Loss {
    const at::Tensor first = module.register_parameter("first", at::randn({32, kInputs}) / 2);
    const at::Tensor filters = module.register_parameter("filters", at::randn({3, 2, 3, 3}) / 4);
    const at::Tensor gain = module.register_parameter("gain", at::randn({12}));
    const at::Tensor last = module.register_parameter("last", at::randn({kClasses, 12}) / 3);
    const at::Tensor bias = module.register_parameter("bias", at::randn({kClasses}));
    return [=](const Batch& batch) {
      at::Tensor x = at::linear(batch[0].to(type), first.to(type)).view({-1, 2, 4, 4});
      x = at::conv2d(x, filters.to(type), {}, at::IntArrayRef{1}, at::IntArrayRef{1}).to(at::kFloat);
      x = at::layer_norm(x.tanh().view({-1, 4, 12}).mean(1), {12}, gain, {}, 0.1);
      return at::mse_loss(at::linear(x.to(type), last.to(type), bias.to(type)).to(at::kFloat), batch[2]) * loss_factor;
    };
  };
}

Recipe recipe_at(Precision precision, int64_t trial, double loss_factor = 1) {
  Recipe recipe = recipe_of(small_network(at::kFloat, loss_factor), trial);
  recipe.precision = precision;
  return recipe;
}

at::Tensor named(const std::vector<NamedTensor>& tensors, const std::string& name) {
  return std::ranges::find(tensors, name, &NamedTensor::name)->tensor;
}

void set_loss_scale(Array& array, int64_t slot, double factor, int64_t steps = 0) {
  const TrialState state = array.state(slot);
  named(state.training, "loss_scale").fill_(factor);
  named(state.training, "steps_at_scale").fill_(steps);
  array.set_state(slot, state);
}

bool is_rounded_to(at::ScalarType type, const at::Tensor& tensor) {
  return tensor.to(type).to(at::kFloat).equal(tensor);
}

TEST_P(Precisions, HalfTypesGiveWhatHandWrittenCastsGiveAndKeepFloatWeights) {
  for (const auto& [precision, unit] : {std::pair{Precision::kBf16, 0x1p-8}, std::pair{Precision::kFp16, 0x1p-11}}) {
    const at::ScalarType type = *half_type_of(precision);
    SCOPED_TRACE(type);
    const std::vector<Recipe> recipes = {recipe_at(precision, 0), recipe_at(precision, 1)};
    Fuser fuser(GetParam().options(), examples(at::kFloat, GetParam().device));
    const std::vector<ArrayPlan> plans = fuser.plan(recipes);
    ASSERT_EQ(plans.size(), 1) << plans[0].reason;
    ASSERT_EQ(plans[0].backend, GetParam().backend);
    EXPECT_FALSE(plans[0].operators.contains(Rule::kLoop));

    for (const std::string& backend : {plans[0].backend, std::string(kUnfused)}) {
      Array array = fuser.make_array(recipes, backend);
      if (precision == Precision::kFp16) {
        for (const int64_t slot : {0, 1}) set_loss_scale(array, slot, 1);
      }
      Solo solo(recipe_of(small_network(type), 1));
      for (int64_t step = 0; step < 4; ++step) {
        const Batch batch = moved_to(GetParam().device, batch_at(step));
        array.set_weights(1, solo.weights());
        const std::vector<NamedTensor> gradients = array.gradients(1, batch);
        EXPECT_TRUE(near(gradients, solo.step(batch_at(step)).gradients, 4 * unit));  // A rounding in each layer.
        for (const char* name : {"first", "filters", "last", "bias"}) {
          EXPECT_TRUE(is_rounded_to(type, named(gradients, name))) << name;
        }
        EXPECT_FALSE(is_rounded_to(type, named(gradients, "gain")));
        array.train_step(batch);
        EXPECT_TRUE(near(array.weights(1), solo.weights(), unit / 4));  // The rate is about 1/100.
        EXPECT_FALSE(is_rounded_to(type, named(array.weights(1), "first")));
      }
      if (backend != kUnfused) {
        EXPECT_EQ(array.why_eager(), "");
      }
    }
  }
}

TEST_P(Precisions, OnlyTrialsOfOnePrecisionFuse) {
  std::vector<Recipe> recipes;
  for (const Precision precision :
       {Precision::kFp32, Precision::kBf16, Precision::kTf32, Precision::kFp16, Precision::kBf16}) {
    recipes.push_back(recipe_at(precision, 0));
  }
  std::vector<std::vector<size_t>> members;
  for (const ArrayPlan& plan : Sweep(recipes, GetParam().options()).plans) members.push_back(plan.members);
  EXPECT_EQ(members, (std::vector<std::vector<size_t>>{{0}, {1, 4}, {2}, {3}}));
}

TEST_P(Precisions, ATrialSkipsItsOwnOverflowsAndHalvesItsOwnScale) {
  const auto sweep_beside = [&](double loss_factor) {
    std::vector<Recipe> recipes = {recipe_at(Precision::kFp16, 0, loss_factor), recipe_at(Precision::kFp16, 1, 0.01)};
    for (Recipe& recipe : recipes) recipe.optimizers[0].kind = OptimizerKind::kAdam;
    return Sweep(recipes, GetParam().options());
  };
  Sweep wild = sweep_beside(1000), calm = sweep_beside(0.02);
  ASSERT_EQ(wild.plans.size(), 1) << wild.plans[0].reason;
  const TrialState start = wild.array(0).state(0);
  const auto count = [&](int64_t slot, const char* name) {
    return named(wild.array(0).state(slot).training, name)[0].item<double>();
  };
  constexpr int kSteps = 20;
  for (int step = 0; step < kSteps; ++step) {
    for (Sweep* sweep : {&wild, &calm}) sweep->train_step(batch_at(step));
    if (step != 4) continue;
    const TrialState skipped = wild.array(0).state(0);
    EXPECT_TRUE(near(skipped.weights, start.weights, 0));
    EXPECT_EQ(named(skipped.training, "second_moment/first").count_nonzero().item<int64_t>(), 0);
    EXPECT_EQ(count(0, "loss_scale"), 65536 / 32);
  }
  EXPECT_EQ(count(0, "steps"), kSteps);
  EXPECT_GT(count(0, "updates"), 0);
  EXPECT_EQ(count(0, "loss_scale"), 65536 / std::exp2(kSteps - count(0, "updates")));
  EXPECT_TRUE(std::isfinite(wild.array(0).take_train_loss()[0]));
  EXPECT_EQ(count(1, "updates"), kSteps);
  EXPECT_EQ(count(1, "loss_scale"), 65536);
  EXPECT_TRUE(near(wild.weights(1), calm.weights(1), 0));
}

TEST_P(Precisions, TheScaleSavesTinyGradientsAndLeavesClippingAlone) {
  for (const double clip : {0.0, 1e-7}) {
    std::vector<Recipe> recipes = {recipe_at(Precision::kFp16, 1, 1e-6)};  // Unscaled, its slopes would round to zero.
    recipes[0].optimizers[0] = {.kind = OptimizerKind::kSgd, .lr = 1e5, .clip_norm = clip};
    Sweep sweep(recipes, GetParam().options());
    Solo exact(recipes[0]);
    const std::vector<NamedTensor> start = exact.weights();
    sweep.train_step(batch_at(0));
    exact.step(batch_at(0));
    for (const auto& [name, before] : start) {
      const at::Tensor got = named(sweep.weights(0), name) - before, wanted = named(exact.weights(), name) - before;
      EXPECT_LE((got - wanted).norm().item<double>(), 8 * 0x1p-11 * wanted.norm().item<double>()) << name;
    }
  }
}

TEST_P(Precisions, TheScaleDoublesAfter2000GoodSteps) {
  Sweep sweep({recipe_at(Precision::kFp16, 0)}, GetParam().options());
  set_loss_scale(sweep.array(0), 0, 8, 1997);
  for (const double wanted : {8, 8, 16, 16}) {
    sweep.train_step(batch_of(kRows, 0));
    EXPECT_EQ(named(sweep.array(0).state(0).training, "loss_scale").item<double>(), wanted);
  }
}

using Tf32 = OnTarget;
INSTANTIATE_TEST_SUITE_P(, Tf32, testing::Values(kOnAten, kOnCudaAten), testing::PrintToStringParamName());

TEST_P(Tf32, RoundsOnAGpuAndOnlyInItsOwnArrays) {
  std::vector<Recipe> recipes(2, mlp_recipe(0, OptimizerKind::kSgd, {.width = 256, .activation = "tanh"}));
  recipes[0].precision = Precision::kTf32;
  Sweep sweep(recipes, GetParam().options());
  const std::vector<NamedTensor> exact = Solo(recipes[1]).step(batch_at(0)).gradients;
  const Batch batch = moved_to(sweep.device, batch_at(0));
  const std::vector<NamedTensor> rounded = sweep.array(0).gradients(0, batch);
  EXPECT_TRUE(near(rounded, exact, 4 * 0x1p-11));
  EXPECT_EQ(bool(near(rounded, exact, 3e-6)), sweep.device.is_cpu());
  EXPECT_TRUE(near(sweep.array(1).gradients(0, batch), exact, 3e-6));
}

}  // namespace
}  // namespace hfta::fused::test
