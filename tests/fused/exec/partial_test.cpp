#include <ATen/ops/dropout.h>
#include <ATen/ops/full.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/mse_loss.h>
#include <ATen/ops/rand_like.h>
#include <ATen/ops/randn.h>
#include <gmock/gmock.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>

#include <cmath>
#include <random>

#include "fused/plan/width_controller.h"
#include "models/losses.h"
#include "models/transformer.h"
#include "tests/fused/support.h"

namespace hfta::fused::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

using PartialArrays = OnTarget;
INSTANTIATE_TEST_SUITE_P(, PartialArrays, testing::Values(kOnRows, kOnAten, kEmulated, kOnCuda, kOnCudaAten),
                         testing::PrintToStringParamName());

// Two trials of each activation and depth, which also differ in optimizer, dropout and label smoothing.
std::vector<Recipe> mlp_family(const std::vector<std::string>& activations, const std::vector<int64_t>& depths) {
  std::vector<Recipe> recipes;
  for (int64_t copy = 0; copy < 2; ++copy) {
    for (const int64_t depth : depths) {
      for (const std::string& activation : activations) {
        const int64_t trial = std::ssize(recipes);
        const auto share = 0.1 * static_cast<double>(trial % 3);
        recipes.push_back(mlp_recipe(trial, trial % 3 == 0 ? OptimizerKind::kAdam : OptimizerKind::kSgd,
                                     {.width = 7, .depth = depth, .activation = activation, .dropout = share},
                                     at::kFloat, share));
        recipes.back().optimizers[0].clip_norm = trial % 4 == 1 ? 0.1 : 0;
      }
    }
  }
  return recipes;
}

TEST_P(PartialArrays, ActivationsAndDepthsTrainAsAlone) {
  Sweep sweep(mlp_family({"relu", "tanh"}, {2, 1}), GetParam().options());
  ASSERT_EQ(sweep.plans.size(), 1);
  EXPECT_EQ(sweep.plans[0].backend, GetParam().backend);
  EXPECT_THAT(sweep.plans[0].sections, ElementsAre(2, 2, 2, 2));
  expect_same_as_alone(sweep, 7);
  EXPECT_EQ(sweep.array(0).why_eager(), "");
}

TEST(PartialPack, TrainsAsAlone) {
  std::vector<Recipe> recipes = mlp_family({"relu", "tanh"}, {2, 1});
  recipes.resize(4);  // As many as any pack holds.
  Sweep sweep(kOnLanes, recipes);
  EXPECT_EQ(sweep.array(0).backend(), "lanes");
  expect_same_as_alone(sweep, 7);
}

TEST_P(PartialArrays, RunApartOnlyWhatDiffers) {
  const auto plan_of = [&](const std::vector<Recipe>& recipes) {
    return Fuser(GetParam().options(), examples(at::kFloat, GetParam().device)).plan(recipes).at(0);
  };
  EXPECT_THAT(plan_of(mlp_family({"relu", "tanh"}, {2})).operators_apart,
              testing::UnorderedElementsAre("relu", "relu", "tanh", "tanh"));
  const ArrayPlan by_depth = plan_of(mlp_family({"elu"}, {2, 3, 1}));
  EXPECT_THAT(by_depth.members, ElementsAre(2, 5, 0, 3, 1, 4));
  EXPECT_EQ(std::ranges::count(by_depth.operators_apart, "linear"), 2);
}

TEST_P(PartialArrays, TrialsMoveToWholeArraysAndBack) {
  const std::vector<Recipe> recipes = mlp_family({"gelu"}, {1, 3, 2});
  const std::vector<int64_t> slots = {4, 0, 1, 5, 3, 2};
  Sweep first(GetParam(), recipes), second(GetParam(), recipes);
  for (int64_t step = 0; step < 4; ++step) {
    first.train_step(batch_at(step));
    second.train_step(batch_at(10 + step));  // On a GPU its graph is made by now, and must see what is put in.
  }
  std::vector<TrialState> states = first.array(0).states(slots);
  for (size_t i = 0; i < slots.size(); ++i) {
    Sweep whole(GetParam(), {recipes[slots[i]]});
    whole.array(0).set_state(0, states[i]);
    EXPECT_TRUE(near(whole.array(0).state(0).training, states[i].training, 0));
    whole.train_step(batch_at(4));
    states[i] = whole.array(0).state(0);
  }
  second.array(0).set_states(slots, states);
  second.train_step(batch_at(5));
  for (const int64_t step : {4, 5}) first.train_step(batch_at(step));
  for (const int64_t slot : slots) {
    const TrialState got = second.array(0).state(slot), wanted = first.array(0).state(slot);
    EXPECT_TRUE(near(got.weights, wanted.weights, 3e-6));
    EXPECT_TRUE(near(got.training, wanted.training, 3e-6));
  }
}

TEST_P(PartialArrays, ATrialThatDivergesHarmsNoOther) {
  const auto trained_with = [&](double rate) {
    std::vector<Recipe> recipes = mlp_family({"relu", "silu"}, {2});
    recipes[2].optimizers[0].lr = rate;
    Sweep sweep(recipes, GetParam().options());
    for (int64_t step = 0; step < 5; ++step) sweep.train_step(batch_at(step));
    return sweep;
  };
  Sweep wild = trained_with(1e30), calm = trained_with(0.01);
  ASSERT_EQ(wild.plans.size(), 1);
  EXPECT_FALSE(std::isfinite(wild.array(2).take_train_loss()[wild.slot(2)]));
  for (const size_t trial : {0, 1, 3}) EXPECT_TRUE(near(wild.weights(trial), calm.weights(trial), 0));
}

TEST_P(PartialArrays, InHalfPrecisionStayNearWholeOnes) {
  for (const Precision precision : {Precision::kBf16, Precision::kFp16}) {
    std::vector<Recipe> recipes = mlp_family({"silu", "tanh"}, {1});
    for (Recipe& recipe : recipes) recipe.precision = precision;
    Sweep partial(recipes, GetParam().options()), whole(recipes, GetParam().options(2));
    ASSERT_EQ(partial.plans.size(), 1);
    ASSERT_EQ(whole.plans.size(), 2);
    const Batch batch = moved_to(partial.device, batch_at(0));
    for (size_t trial = 0; trial < recipes.size(); ++trial) {
      EXPECT_TRUE(near(partial.array(trial).gradients(partial.slot(trial), batch),
                       whole.array(trial).gradients(whole.slot(trial), batch), 0x1p-8));  // A rounding of bfloat16.
    }
  }
}

constexpr int64_t kWide = 6;

// Of the value before it, and the first layer's.
using Block = std::function<at::Tensor(const at::Tensor& x, const at::Tensor& skip)>;

// Its weights are named by its letter and its place.
Block block_of(char letter, size_t place, double share, const at::Tensor& tied, torch::nn::Module& module) {
  using X = const at::Tensor&;
  const auto layer = [&](const auto& made) -> Block {
    return [own = module.register_module(c10::str(letter, place), made)](X x, X) { return own->forward(x); };
  };
  switch (letter) {
    case 'l':
      return layer(torch::nn::Linear(kWide, kWide));
    case 'b':
      return layer(torch::nn::BatchNorm1d(kWide));
    case 'n':
      return layer(torch::nn::LayerNorm(torch::nn::LayerNormOptions({kWide})));
    case 'c':
      return [conv = layer(torch::nn::Conv2d(torch::nn::Conv2dOptions(2, 2, 3).padding(1)))](X x, X skip) {
        return conv(x.reshape({-1, 2, 3, 1}), skip).flatten(1);
      };
    case 'r':
      return [](X x, X) { return x.relu(); };
    case 't':
      return [](X x, X) { return x.tanh(); };
    case '+':
      return [](X x, X skip) { return x.add(skip); };
    case '*':
      return [](X x, X) { return x.add(x); };
    case 'w':
      return [=](X x, X) { return at::linear(x, tied); };
    case 's':
      return [=](X x, X) { return x.add(at::linear(x, tied).detach()); };
    case 'd':
      return [=, &module](X x, X) { return at::dropout(x, share, module.is_training()); };
    case 'k':
      return [=](X x, X) { return x.mul(at::full({kWide}, 1 - share, x.options())).mul(1 + share); };
    default:
      return [](X x, X) { return x; };
  }
}

// A model in which each letter is a block.
Design design_of(const std::string& letters, double share) {
  return [=](torch::nn::Module& module) -> Loss {
    torch::nn::Linear first = module.register_module("first", torch::nn::Linear(kInputs, kWide));
    const at::Tensor tied = module.register_parameter("tied", at::randn({kWide, kWide}).mul(0.3));
    std::vector<Block> blocks;
    for (const char letter : letters) blocks.push_back(block_of(letter, blocks.size(), share, tied, module));
    torch::nn::Linear last = module.register_module("last", torch::nn::Linear(kWide, kClasses));
    return [=](const Batch& batch) mutable {
      const at::Tensor skip = first(batch[0].mul(2));
      at::Tensor x = skip;
      for (const Block& block : blocks) x = block(x, skip);
      return letters.ends_with('t') ? at::mse_loss(last(x), batch[2]) : models::cross_entropy(last(x), batch[1]);
    };
  };
}

void expect_family_trains_as_alone(const std::vector<std::string>& family, const Target& target, at::ScalarType dtype) {
  SCOPED_TRACE(testing::PrintToString(family));
  std::vector<Recipe> recipes;
  for (int64_t trial = 0; const std::string& letters : family) {
    recipes.push_back(recipe_of(design_of(letters, 0.1 * static_cast<double>(trial % 3)), trial, dtype));
    ++trial;
  }
  Sweep sweep(target, recipes, dtype);
  expect_same_as_alone(sweep, 5, dtype);
  EXPECT_EQ(sweep.array(0).why_eager(), "");
}

TEST_P(PartialArrays, TiedIdleAndSkippedValuesKeepTheirOwnGradients) {
  // Only some reach "tied", once or twice, and the sums take different values of one segment.
  expect_family_trains_as_alone({"lrw.", "lrww", "lrww", "lr.w", "lrs.", "lr+.", "lr*.", "lr*t", "c.dk", "ctdk"},
                                GetParam(), at::kFloat);
}

TEST_P(PartialArrays, RandomFamiliesTrainAsAlone) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): the test must repeat
  for (int round = 0; round < 12; ++round) {
    // Norms over a few rows amplify rounding, so they are left to float64.
    const at::ScalarType dtype = round % 2 == 0 ? at::kDouble : at::kFloat;
    const std::string alphabet = dtype == at::kDouble ? "llbnrt+*wsdkc." : "llrrt+wsdkc.";
    std::string letters(6, '.');
    for (char& letter : letters) letter = alphabet[random() % alphabet.size()];
    std::vector<std::string> family;
    for (int trial = 0; trial < 6; ++trial) {
      for (auto changes = random() % 3; changes > 0; --changes) {
        const size_t place = random() % letters.size();
        letters[place] = alphabet[random() % alphabet.size()];
      }
      family.push_back(letters);
    }
    expect_family_trains_as_alone(family, GetParam(), dtype);
  }
}

TEST_P(PartialArrays, TransformersOfDifferentDepthsTrainAsAlone) {
  std::vector<Recipe> recipes;
  for (const int64_t layers : {2, 1, 2}) {
    const Design design = [=](torch::nn::Module& module) -> Loss {
      const models::Network net = models::make_transformer(
          {.vocabulary = 4, .tokens = kInputs, .width = 16, .heads = 2, .layers = layers, .feedforward = 9});
      module.register_module("net", net.module);
      return [=](const Batch& batch) {
        const at::Tensor tokens = batch[0].abs().mul(2).clamp_max(3).to(at::kLong);
        return models::cross_entropy(net.forward(tokens), tokens.flip(1).flatten());
      };
    };
    recipes.push_back(recipe_of(design, std::ssize(recipes)));
  }
  Sweep sweep(recipes, GetParam().options());
  ASSERT_THAT(sweep.plans[0].sections, ElementsAre(1, 2));
  expect_same_as_alone(sweep, 4);
  EXPECT_EQ(sweep.array(0).why_eager(), "");
}

TEST_P(PartialArrays, EachPhaseTrainsItsOwnWeights) {
  std::vector<Recipe> recipes;
  for (const char* letters : {"lrl", "ltw", "btl"}) {
    Recipe recipe = recipe_of(design_of(letters, 0), std::ssize(recipes), at::kDouble);
    recipe.build = [build = recipe.build] {
      Task task = build();
      std::vector<Phase> phases(2, {task.phases[0].run});
      for (const std::string& name : task.phases[0].trains) phases[name.starts_with("l")].trains.push_back(name);
      task.phases = phases;
      return task;
    };
    recipe.optimizers.push_back(settings_of(OptimizerKind::kAdam, std::ssize(recipes)));
    recipes.push_back(recipe);
  }
  Sweep sweep(GetParam(), recipes, at::kDouble);
  expect_same_as_alone(sweep, 5, at::kDouble);
}

TEST(PartialFusion, OperatorsThatTheHostSeedsKeepEachTrialsDraws) {
  std::vector<Recipe> recipes;
  for (const bool rectifies : {true, false, false}) {
    const Design design = [=](torch::nn::Module& module) -> Loss {
      torch::nn::Linear layer = module.register_module("layer", torch::nn::Linear(kInputs, kClasses));
      return [=](const Batch& batch) mutable {
        const at::Tensor y = layer(batch[0]);
        const at::Tensor z = rectifies ? y.relu() : y.add(at::rand_like(y));
        return at::mse_loss(z.mul(at::rand_like(z)), batch[2]);
      };
    };
    recipes.push_back(recipe_of(design, std::ssize(recipes)));
  }
  Sweep sweep(kOnAten, recipes);
  expect_same_as_alone(sweep, 3);
}

std::vector<std::string> reasons_apart(const std::vector<Recipe>& recipes, const FuserOptions& options,
                                       const WidthController* widths = nullptr) {
  std::vector<std::string> reasons;
  for (const ArrayPlan& plan : Fuser(options, examples()).plan(recipes, widths)) reasons.push_back(plan.why_apart);
  return reasons;
}

TEST(PartialFusion, IsUsedOnlyWhereItPays) {
  const std::vector<Recipe> family = mlp_family({"relu", "tanh"}, {2});
  const auto twice = [](const char* text) { return ElementsAre(HasSubstr(text), HasSubstr(text)); };
  EXPECT_THAT(reasons_apart(family, kOnAten.options()), ElementsAre(IsEmpty()));
  EXPECT_THAT(reasons_apart(family, {}), twice("on lanes"));
  EXPECT_THAT(reasons_apart(family, kOnAten.options(2)), twice("as wide as pays"));
  EXPECT_THAT(reasons_apart(family, kOnAten.options(3)), twice("too large"));
  EXPECT_THAT(reasons_apart({family[0], mlp_recipe(1, OptimizerKind::kSgd, {.width = 8})}, kOnAten.options()),
              twice("half of its graph"));

  WidthController widths(int64_t{1} << 30);
  const ArrayPlan merged = Fuser(kOnAten.options(), examples()).plan(family, &widths).at(0);
  ASSERT_EQ(merged.members.size(), 4);
  widths.record_too_wide(merged.kind, 4);
  EXPECT_EQ(reasons_apart(family, kOnAten.options(), &widths).size(), 2);
  EXPECT_EQ(reasons_apart(family, {.kernels = "rows", .memory = merged.bytes - 1}).size(), 2);
}

TEST(Fuser, InRowsLargeConvolutionsTrainOneTrialAtATime) {
  const auto arrays_of = [](int64_t channels, int64_t width) {
    const Design design = [=](torch::nn::Module& module) -> Loss {
      return [conv = module.register_module("conv", torch::nn::Conv1d(1, channels, 1))](const Batch& batch) mutable {
        return conv->forward(batch[0].unsqueeze(1)).square().mean();
      };
    };
    const std::vector recipes = {recipe_of(design, 0), recipe_of(design, 1)};
    return Fuser(kOnRows.options(width), examples()).plan(recipes).size();
  };
  EXPECT_EQ(arrays_of(4, 0), 1);
  EXPECT_EQ(arrays_of(400, 0), 2);
  EXPECT_EQ(arrays_of(400, 2), 1);
}

TEST(PartialFusion, ATrialThatFailsItsSelfCheckStaysOut) {
  const Design counting = [](torch::nn::Module& module) -> Loss {
    return [loss = design_of("lt", 0)(module), calls = 0.0](const Batch& batch) mutable {
      return loss(batch).mul(++calls);
    };
  };
  const Sweep sweep({recipe_of(design_of("lr", 0), 0), recipe_of(counting, 1), recipe_of(design_of("l.", 0), 2)},
                    kOnAten.options());
  ASSERT_EQ(sweep.plans.size(), 2);
  const auto unfused = std::ranges::find(sweep.plans, kUnfused, &ArrayPlan::backend);
  ASSERT_NE(unfused, sweep.plans.end());
  EXPECT_THAT(unfused->members, ElementsAre(1));
}

}  // namespace
}  // namespace hfta::fused::test
