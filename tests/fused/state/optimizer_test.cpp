#include <ATen/ops/l1_loss.h>
#include <ATen/ops/tensor.h>
#include <torch/nn/modules/linear.h>

#include <cmath>

#include "tests/fused/solo.h"
#include "tests/fused/support.h"

namespace hfta::fused::test {
namespace {

struct NamedOptimizer {
  const char* name;
  OptimizerKind kind;
};

class EveryOptimizer : public testing::TestWithParam<std::tuple<NamedOptimizer, Target, int64_t>> {
 protected:
  void SetUp() override { skip_if_absent(std::get<Target>(GetParam()).device); }

  // Trials of the tested optimizer. Two in three clip, if `clip` is set.
  static std::vector<Recipe> recipes(at::ScalarType dtype, bool clip) {
    const auto& [optimizer, target, width] = GetParam();
    std::vector<Recipe> all;
    for (int64_t trial = 0; trial < width; ++trial) {
      OptimizerSettings& settings =
          all.emplace_back(mlp_recipe(trial, optimizer.kind, {.width = 7}, dtype)).optimizers[0];
      if (clip && trial % 3 != 2) settings.clip_norm = trial % 3 == 0 ? 0.05 : 100;
      settings.schedule = {.kind = static_cast<Schedule::Kind>(trial % 4),
                           .steps_per_epoch = 3,
                           .epochs = 12,
                           .step_size = 2,
                           .gamma = 0.8,
                           .warmup_epochs = static_cast<double>(trial % 2)};
    }
    return all;
  }
};

TEST_P(EveryOptimizer, TakesTheStepsOfTorchOptim) {
  const auto& [optimizer, target, width] = GetParam();
  for (const bool clip : {false, true}) {
    Sweep sweep(recipes(at::kFloat, clip), target.options(width));
    for (const ArrayPlan& plan : sweep.plans) {
      ASSERT_EQ(plan.backend, target.backend) << plan.reason;
    }
    expect_same_as_alone(sweep, 4);
  }
  if (target.backend == "aten" || target.device == c10::kCUDA) {
    Sweep sweep(recipes(at::kDouble, true), target.options(width), at::kDouble);
    ASSERT_EQ(sweep.plans.size(), 1);
    ASSERT_EQ(sweep.plans[0].backend, target.backend) << sweep.plans[0].reason;
    expect_same_as_alone(sweep, 30, at::kDouble);
    EXPECT_EQ(sweep.array(0).why_eager(), "");  // So the schedule and the counters have advanced under replay.
  }
}

INSTANTIATE_TEST_SUITE_P(, EveryOptimizer,
                         testing::Combine(testing::Values(NamedOptimizer{"Sgd", OptimizerKind::kSgd},
                                                          NamedOptimizer{"Adam", OptimizerKind::kAdam},
                                                          NamedOptimizer{"AdamW", OptimizerKind::kAdamW},
                                                          NamedOptimizer{"Rmsprop", OptimizerKind::kRmsprop},
                                                          NamedOptimizer{"Adadelta", OptimizerKind::kAdadelta}),
                                          testing::Values(kOnLanes, kOnRows, kOnAten, kOnCuda),
                                          testing::Values(1, 3, 8, 13)),
                         [](const auto& test) {
                           return c10::str(std::get<0>(test.param).name, std::get<1>(test.param).name,
                                           std::get<2>(test.param));
                         });

using MixedOptimizers = OnTarget;
INSTANTIATE_TEST_SUITE_P(, MixedOptimizers, testing::Values(kOnLanes, kOnRows, kOnAten, kEmulated, kOnCuda),
                         testing::PrintToStringParamName());

// Each formula once, starting with the `first`.
std::vector<Recipe> every_formula(int64_t first, double clip_norm) {
  constexpr std::array kKinds = {OptimizerKind::kSgd, OptimizerKind::kAdamW, OptimizerKind::kRmsprop,
                                 OptimizerKind::kAdadelta};
  std::vector<Recipe> recipes;
  for (int64_t trial = 0; trial < 4; ++trial) {
    recipes.push_back(mlp_recipe(trial, kKinds[(first + trial) % 4]));
    recipes.back().optimizers[0].clip_norm = trial == 1 ? clip_norm : 0;
  }
  return recipes;
}

TEST_P(MixedOptimizers, ShareAnArrayAndTakeTheirOwnSteps) {
  for (const int64_t first : {0, 1}) {
    Sweep sweep(every_formula(first, first == 0 ? 0 : 0.05), GetParam().options());
    ASSERT_EQ(sweep.plans.size(), 1);
    ASSERT_EQ(sweep.plans[0].backend, GetParam().backend);
    expect_same_as_alone(sweep, 5);
  }
}

TEST_P(MixedOptimizers, HaveTheStatesThatTheyWouldAlone) {
  const double tolerance = GetParam().backend == "lanes" ? 0 : 3e-6;
  const std::vector<int64_t> slots = {0, 1, 2, 3};
  Sweep mixed(every_formula(3, 0), GetParam().options());
  std::vector<Sweep> alone;
  std::vector<TrialState> states;
  for (const Recipe& recipe : mixed.recipes) {
    alone.emplace_back(std::vector{recipe}, GetParam().options()).train_step(batch_at(0));
    states.push_back(alone.back().array(0).state(0));
  }
  mixed.array(0).set_states(slots, states);
  for (int64_t step = 1; step < 4; ++step) {
    mixed.train_step(batch_at(step));
    for (Sweep& one : alone) one.train_step(batch_at(step));
  }
  states = mixed.array(0).states(slots);
  for (const int64_t slot : slots) {
    const TrialState wanted = alone[slot].array(0).state(0);
    EXPECT_TRUE(near(states[slot].weights, wanted.weights, tolerance));
    EXPECT_TRUE(near(states[slot].training, wanted.training, tolerance));
    const bool is_sgd = mixed.recipes[slot].optimizers[0].kind == OptimizerKind::kSgd;
    EXPECT_EQ(std::ranges::count(states[slot].training, "second_moment/hidden0.weight", &NamedTensor::name), !is_sgd);
  }
}

TEST(Optimizer, FormulasShareAPackOnlyIfThatSavesOne) {
  using Packs = std::vector<std::vector<size_t>>;
  const auto packs_of = [](std::string_view initials) {
    std::vector<Recipe> recipes;
    for (const char initial : initials) {
      recipes.push_back(mlp_recipe(0, initial == 's'   ? OptimizerKind::kSgd
                                      : initial == 'a' ? OptimizerKind::kAdam
                                                       : OptimizerKind::kAdamW));
    }
    Packs packs;
    for (const ArrayPlan& plan : Fuser(kOnLanes.options(3), examples()).plan(recipes)) packs.push_back(plan.members);
    return packs;
  };
  EXPECT_EQ(packs_of("sasw"), (Packs{{0, 2}, {1, 3}}));
  EXPECT_EQ(packs_of("sas"), (Packs{{0, 1, 2}}));
  EXPECT_EQ(packs_of("sasasaas"), (Packs{{0, 2, 4}, {1, 3, 5}, {6, 7}}));
}

TEST(Optimizer, AdadeltaGivesTheNumbersOfPythonsTorchOptim) {
  Recipe recipe = recipe_of(
      [](torch::nn::Module& module) -> Loss {
        const at::Tensor w = module.register_parameter("w", at::tensor({1.0, -2.0}));
        return [w](const Batch&) { return w.pow(4).sum(); };
      },
      0, at::kDouble);
  recipe.optimizers = {{.kind = OptimizerKind::kAdadelta, .lr = 0.7, .weight_decay = 0.1, .rho = 0.8, .eps = 1e-2}};
  Sweep sweep({recipe}, {}, at::kDouble);
  Solo solo(recipe);
  for (int step = 0; step < 5; ++step) {
    sweep.train_step(batch_at(step, at::kDouble));
    solo.step(batch_at(step, at::kDouble));
  }
  const std::vector<NamedTensor> python = {{"w", at::tensor({0.5130750907955687, -1.366063108867836}, at::kDouble)}};
  EXPECT_TRUE(near(sweep.weights(0), python, 1e-14));
  EXPECT_TRUE(near(solo.weights(), python, 1e-14));
}

using UnreachedWeights = OnTarget;
INSTANTIATE_TEST_SUITE_P(, UnreachedWeights, testing::Values(kOnLanes, kOnRows, kOnAten, kEmulated, kOnCuda),
                         testing::PrintToStringParamName());

TEST_P(UnreachedWeights, AreLeftAlone) {
  const Design design = [](torch::nn::Module& module) -> Loss {
    torch::nn::Linear always = module.register_module("always", torch::nn::Linear(kInputs, kClasses));
    torch::nn::Linear sometimes = module.register_module("sometimes", torch::nn::Linear(kClasses, kClasses));
    module.register_module("never", torch::nn::Linear(2, 2));
    return [=](const Batch& batch) mutable {
      const at::Tensor y = always(batch[0]);
      return at::l1_loss(batch[0].size(0) == kLastRows ? sometimes(y) : y, batch[2]);
    };
  };
  for (const double clip : {0.0, 0.1}) {
    std::vector<Recipe> recipes = {recipe_of(design, 0), recipe_of(design, 2)};
    for (Recipe& recipe : recipes) {
      recipe.optimizers[0].kind = OptimizerKind::kAdam;
      recipe.optimizers[0].clip_norm = clip;
    }
    Sweep sweep(recipes, GetParam().options());
    ASSERT_EQ(sweep.plans.size(), 1) << sweep.plans[0].reason;
    expect_same_as_alone(sweep, 10);
  }
}

TEST(Schedule, GivesTheRatesOfPyTorchsSchedulers) {
  using Kind = Schedule::Kind;
  const std::vector<std::pair<Schedule, std::vector<double>>> python = {
      {{.kind = Kind::kConstant, .gamma = 0.5}, {1, 1, 1, 1, 1}},
      {{.kind = Kind::kStep, .step_size = 2, .gamma = 0.5}, {1, 1, 0.5, 0.5, 0.25}},
      {{.kind = Kind::kExponential, .gamma = 0.9}, {1, 0.9, 0.81, 0.729, 0.6561}},
      {{.kind = Kind::kCosine, .epochs = 5},
       {1, 0.9045084971874737, 0.6545084971874737, 0.3454915028125263, 0.0954915028125263}}};
  for (auto [schedule, by_epoch] : python) {
    schedule.steps_per_epoch = 3;
    for (int64_t step = 0; step < 15; ++step) EXPECT_NEAR(schedule.factor(step), by_epoch[step / 3], 1e-15);
  }
}

TEST(Schedule, WarmsUpStepByStep) {
  const Schedule schedule{.kind = Schedule::Kind::kExponential, .steps_per_epoch = 2, .gamma = 0.5, .warmup_epochs = 2};
  const std::vector<double> wanted = {0.25, 0.5, 0.75 * 0.5, 0.5, 0.25};
  for (int64_t step = 0; step < 5; ++step) EXPECT_DOUBLE_EQ(schedule.factor(step), wanted[step]);
}

}  // namespace
}  // namespace hfta::fused::test
