#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <cmath>

#include "fused/cpu/kernels/vector.h"
#include "tests/fused/support.h"

namespace hfta::fused::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

const std::vector<std::string> kActivations = {"relu", "leaky_relu", "elu", "gelu", "silu", "tanh", "sigmoid"};

// Trials that differ in all that may differ within an array. Trial 0 has no dropout, smoothing or clipping.
Recipe varied_recipe(int64_t trial, models::MlpOptions options, OptimizerKind kind = OptimizerKind::kAdam) {
  options.dropout = 0.1 * static_cast<double>(trial % 5);
  Recipe recipe = mlp_recipe(trial, kind, options, at::kFloat, 0.05 * static_cast<double>(trial % 4));
  recipe.optimizers[0].clip_norm = trial % 6 == 5 ? 0.1 : 0;
  return recipe;
}

std::vector<Recipe> varied_recipes(int64_t count, const models::MlpOptions& options = {.width = 7},
                                   OptimizerKind kind = OptimizerKind::kAdam) {
  std::vector<Recipe> recipes;
  for (int64_t trial = 0; trial < count; ++trial) recipes.push_back(varied_recipe(trial, options, kind));
  return recipes;
}

void train(Sweep& sweep, int64_t from, int64_t to) {
  for (int64_t step = from; step < to; ++step) sweep.train_step(batch_at(step));
}

using Arrays = OnTarget;
INSTANTIATE_TEST_SUITE_P(, Arrays, testing::Values(kOnLanes, kOnRows, kOnAten, kEmulated, kOnCuda, kOnCudaAten),
                         testing::PrintToStringParamName());

TEST_P(Arrays, EveryActivationMatchesWithItsOwnDropoutAndSmoothing) {
  for (const std::string& activation : kActivations) {
    SCOPED_TRACE(activation);
    Sweep sweep(varied_recipes(4, {.width = 9, .activation = activation}), GetParam().options());
    ASSERT_EQ(sweep.plans.size(), 1) << sweep.plans[0].reason;
    if (GetParam().backend == "lanes") {
      EXPECT_THAT(sweep.plans[0].operators, testing::ElementsAre(testing::Key(Rule::kKernel)));
    } else {
      EXPECT_FALSE(sweep.plans[0].operators.contains(Rule::kLoop));
    }
    expect_same_as_alone(sweep, 4);
  }
}

TEST_P(Arrays, WideLayersAndFullDropoutMatch) {
  Sweep sweep({mlp_recipe(0, OptimizerKind::kSgd, {.width = 301}),
               mlp_recipe(1, OptimizerKind::kSgd, {.width = 301, .dropout = 1}),
               mlp_recipe(2, OptimizerKind::kSgd, {.depth = 0})},
              GetParam().options());
  ASSERT_EQ(sweep.plans.size(), 2);
  expect_same_as_alone(sweep, 4);
}

RC_GTEST_PROP(Array, OnLanesATrialHasTheSameBitsAtAnyWidthAndSlot, ()) {
  const models::MlpOptions options{.width = *rc::gen::inRange(1, 14),
                                   .depth = *rc::gen::inRange(0, 3),
                                   .activation = *rc::gen::elementOf(kActivations)};
  const auto kind = static_cast<OptimizerKind>(*rc::gen::inRange(0, 5));
  const int64_t count = *rc::gen::inRange(2, 10);
  const int64_t trial = *rc::gen::inRange<int64_t>(0, count);
  std::vector<Recipe> recipes = varied_recipes(count, options, kind);
  if (*rc::gen::arbitrary<bool>()) {
    for (Recipe& recipe : recipes) recipe.optimizers[0].kind = static_cast<OptimizerKind>(*rc::gen::inRange(0, 5));
  }
  Sweep together(recipes, {.kernels = "lanes"});
  Sweep alone({together.recipes[trial]}, {.kernels = "lanes"});
  train(together, 0, 4);
  train(alone, 0, 4);

  const int64_t slot = together.slot(trial);
  RC_ASSERT(bool(near(together.weights(trial), alone.weights(0), 0)));
  RC_ASSERT(together.array(trial).take_train_loss()[slot] == alone.array(0).take_train_loss()[0]);
  const std::vector<Batch> validation = {batch_of(kRows, 1), batch_of(kRows, 2)};
  RC_ASSERT(together.array(trial).evaluate(validation)[slot] == alone.array(0).evaluate(validation)[0]);
}

TEST_P(Arrays, ATrialThatDivergesHarmsNoOther) {
  for (const std::string& activation : kActivations) {
    SCOPED_TRACE(activation);
    const auto sweep_with = [&](double last_rate) {
      std::vector<Recipe> recipes = varied_recipes(3, {.width = 7, .activation = activation}, OptimizerKind::kSgd);
      for (Recipe& recipe : recipes) recipe.optimizers[0].clip_norm = 1;
      recipes[0].optimizers[0].lr = 0;
      recipes[2].optimizers[0].lr = last_rate;
      return Sweep(recipes, GetParam().options());
    };
    Sweep wild = sweep_with(1e30);
    Sweep calm = sweep_with(0.01);
    const std::vector<NamedTensor> start = wild.weights(0);
    train(wild, 0, 6);
    train(calm, 0, 6);
    EXPECT_TRUE(near(wild.weights(0), start, 0));
    EXPECT_TRUE(near(wild.weights(1), calm.weights(1), 0));
    EXPECT_FALSE(std::isfinite(wild.array(2).take_train_loss()[2]));
    const Batch validation = moved_to(wild.device, batch_of(kRows, 1));
    EXPECT_FALSE(std::isfinite(wild.array(2).evaluate({&validation, 1})[2][0]));
  }
}

TEST_P(Arrays, TrialsGoOnFromTheirStatesInOtherSlots) {
  for (const OptimizerKind kind : {OptimizerKind::kSgd, OptimizerKind::kAdam}) {
    Sweep first(varied_recipes(4, {.width = 7}, kind), GetParam().options());
    train(first, 0, 4);
    Sweep second({first.recipes[2], first.recipes[3], first.recipes[1], first.recipes[0]}, GetParam().options());
    train(second, 10, 13);  // On a GPU its graph is made by now, and must see what is put in.
    const std::vector<int64_t> from = {2, 3, 0}, to = {0, 1, 3};
    second.array(0).set_states(to, first.array(0).states(from));
    train(first, 4, 8);
    train(second, 4, 8);
    const double tolerance =
        GetParam().backend == "rows" || GetParam().backend == "aten" ? 3e-6 : 0;  // A BLAS may round by position.
    for (size_t i = 0; i < from.size(); ++i) {
      const TrialState got = second.array(0).state(to[i]);
      const TrialState wanted = first.array(0).state(from[i]);
      EXPECT_TRUE(near(got.weights, wanted.weights, tolerance));
      EXPECT_TRUE(near(got.training, wanted.training, tolerance));
    }
  }
}

TEST(Array, EqualCountsOfRightAnswersTieExactly) {
  Sweep sweep(varied_recipes(1), {});
  std::vector<Batch> batches;
  for (int64_t variant = 0; variant < 40; ++variant) {
    batches.push_back(batch_of(kRows, variant));
    const double accuracy = sweep.array(0).evaluate(batches)[0][1];
    const auto rows = static_cast<double>(kRows * std::ssize(batches));
    EXPECT_EQ(accuracy, std::round(accuracy * rows) / rows);
  }
}

TEST(Array, NamesWhatIsWrongWithABatchOrAState) {
  Sweep sweep(varied_recipes(2), {.kernels = "lanes"});
  Array& array = sweep.array(0);
  EXPECT_THAT([&] { array.train_step(batch_of(6, 0)); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("has Float[6, 5]")));
  EXPECT_THAT([&] { array.train_step(batch_of(kRows, 0, at::kDouble)); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("has Double[11, 5]")));
  Batch mislabelled = batch_of(kRows, 0);
  mislabelled[1][3] = kClasses;
  EXPECT_THAT([&] { array.train_step(mislabelled); }, ThrowsMessage<c10::Error>(HasSubstr("label 3 is out of bounds")));

  std::vector<NamedTensor> weights = array.weights(0);
  weights[0].tensor = weights[0].tensor.t();
  EXPECT_THAT([&] { array.set_weights(0, weights); }, ThrowsMessage<std::invalid_argument>(HasSubstr("needs [7, 5]")));
  EXPECT_THAT([&] { array.set_state(0, {array.weights(0), {}}); },
              ThrowsMessage<std::invalid_argument>(HasSubstr("\"first_moment/hidden0.weight\" is missing")));
}

TEST(Fuser, GroupsByGraphAndSplitsByWidth) {
  std::vector<Recipe> recipes;
  for (int64_t trial = 0; trial < 7; ++trial) recipes.push_back(varied_recipe(trial, {.width = 4 + trial % 2}));
  std::vector<std::vector<size_t>> members;
  for (const ArrayPlan& plan : Fuser({.width = 3, .threads = 2}, examples()).plan(recipes))
    members.push_back(plan.members);
  EXPECT_EQ(members, (std::vector<std::vector<size_t>>{{0, 2, 4}, {6}, {1, 3, 5}}));
}

TEST(Fuser, TakesLanesUnlessAPackWouldBeNearlyEmpty) {
  Fuser fuser({}, examples());
  EXPECT_EQ(fuser.plan(varied_recipes(1, {.width = 500}))[0].backend, "single");
  const std::vector<ArrayPlan> plans = fuser.plan(varied_recipes(cpu::Simd().lanes() + 1, {.width = 500}));
  ASSERT_EQ(plans.size(), 2);
  EXPECT_EQ(plans[0].backend, "lanes");
  EXPECT_EQ(plans[1].backend, "single");
}

TEST(Fuser, MoreTrialsThanFillTheNarrowestPackStillTakeLanes) {
  Fuser fuser({}, examples());
  for (int64_t trials = cpu::Simd(1).lanes(); trials <= cpu::Simd().lanes(); ++trials) {
    const std::vector<ArrayPlan> plans = fuser.plan(varied_recipes(trials, {.width = 1000}));
    const auto pack = std::ranges::find(plans, "lanes", &ArrayPlan::backend);
    ASSERT_NE(pack, plans.end()) << trials;
    EXPECT_GE(std::ssize(pack->members), cpu::Simd(1).lanes()) << trials;  // The few left over may train alone.
  }
}

TEST(Fuser, SharesAFewLargeTrialsAmongTheCoresUnlessKernelsOrWidthAreGiven) {
  const std::vector<Recipe> recipes = varied_recipes(cpu::Simd().lanes(), {.width = 500});
  const auto arrays = [&](const FuserOptions& options, int64_t trials_per_core) {
    return std::ssize(Fuser(options, examples()).plan(recipes, nullptr, trials_per_core));
  };
  EXPECT_EQ(arrays({}, cpu::Simd().lanes()), 1);
  EXPECT_EQ(arrays({}, 1), cpu::Simd().lanes());
  EXPECT_EQ(arrays({.kernels = "lanes"}, 1), cpu::Simd().lanes() / cpu::Simd(1).lanes());
  EXPECT_EQ(arrays({}, cpu::Simd(1).lanes()), cpu::Simd().lanes() / cpu::Simd(1).lanes());
  EXPECT_EQ(arrays({.width = cpu::Simd().lanes()}, 1), 1);
}

TEST(Fuser, AnArrayFromAMachineWithWiderVectorsStillTrains) {
  const std::vector<Recipe> recipes = varied_recipes(cpu::Simd().lanes() + 1);
  Array array = Fuser({}, examples()).make_array(recipes, "lanes");
  Sweep last({recipes.back()}, {});
  array.train_step(batch_at(0));
  last.train_step(batch_at(0));
  EXPECT_TRUE(near(array.weights(cpu::Simd().lanes()), last.weights(0), 3e-6));
}

TEST(Fuser, ARecipeThatThrowsFailsAlone) {
  const std::vector<Recipe> recipes = {varied_recipe(0, {}), varied_recipe(1, {.activation = "rule"}),
                                       varied_recipe(2, {})};
  Fuser fuser(kOnLanes.options(), examples());
  const std::vector<ArrayPlan> plans = fuser.plan(recipes);
  ASSERT_EQ(plans.size(), 2);
  EXPECT_EQ(plans[0].members, (std::vector<size_t>{0, 2}));
  EXPECT_THAT(plans[1].reason, HasSubstr("unknown activation \"rule\""));
  EXPECT_THROW(std::ignore = fuser.make_array({&recipes[1], 1}, plans[1].backend), std::invalid_argument);
}

}  // namespace
}  // namespace hfta::fused::test
