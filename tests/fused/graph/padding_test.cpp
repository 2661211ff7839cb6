// Trials of different sizes, padded into one array, beside each one alone.
#include <ATen/ops/adaptive_avg_pool1d.h>
#include <ATen/ops/addmm.h>
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/conv1d.h>
#include <ATen/ops/conv_transpose1d.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/feature_dropout.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/group_norm.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/max_pool1d.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/softplus.h>
#include <ATen/ops/zeros.h>
#include <gmock/gmock.h>

#include "tests/fused/support.h"

namespace hfta::fused::test {
namespace {

// A layer between two linear ones. It gets [rows, units], and makes its weights when it first asks for them.
struct Layer {
  int64_t units;
  std::function<at::Tensor(at::IntArrayRef)> weight, buffer;
};
using Middle = std::function<at::Tensor(const at::Tensor&, const Batch&, const Layer&)>;

Design around(const Middle& middle, int64_t units, at::ScalarType dtype) {
  return [=](torch::nn::Module& module) -> Loss {
    const auto tensors = std::make_shared<std::vector<at::Tensor>>();
    auto loss = [=, &module](const Batch& batch) {
      size_t next = 0;
      const auto take = [&](bool is_trained, at::IntArrayRef sizes) {
        if (const std::string name = std::to_string(next); next == tensors->size()) {
          tensors->push_back(is_trained ? module.register_parameter(name, at::randn(sizes, dtype).mul(0.5))
                                        : module.register_buffer(name, at::ones(sizes, dtype)));
        }
        return (*tensors)[next++];
      };
      const Layer layer{units, std::bind_front(take, true), std::bind_front(take, false)};
      const at::Tensor matrix = layer.weight({units, kInputs}), bias = layer.weight({units});
      const at::Tensor y = middle(at::linear(batch[0], matrix, bias), batch, layer).flatten(1);
      return at::cross_entropy_loss(at::linear(y, layer.weight({kClasses, y.size(1)})), batch[1]);
    };
    const c10::NoGradGuard no_grad;
    loss(batch_of(kRows, 0, dtype));
    return loss;
  };
}

std::vector<Recipe> recipes_around(const Middle& middle, std::initializer_list<int64_t> sizes,
                                   at::ScalarType dtype = at::kDouble) {
  std::vector<Recipe> recipes;
  for (const int64_t units : sizes) {
    const int64_t trial = std::ssize(recipes);
    recipes.push_back(recipe_of(around(middle, units, dtype), trial, dtype));
    recipes.back().optimizers = {settings_of(static_cast<OptimizerKind>(trial % 5), trial)};
  }
  return recipes;
}

#define MIDDLE [](const at::Tensor& x, [[maybe_unused]] const Batch& batch, [[maybe_unused]] const Layer& layer)

at::Tensor as_planes(const at::Tensor& x, const Batch& batch) { return x.unsqueeze(2).mul(batch[0].unsqueeze(1)); }

const std::map<std::string, Middle> kMiddles = {{"sigmoid", MIDDLE{return x.sigmoid();
}  // namespace
}  // namespace hfta::fused::test
, {"shifted", MIDDLE{return x.add(1).mul(x.sub(0.5)).add(batch[0].narrow(1, 0, 1));
}
}
, {"opaque", MIDDLE{return at::softplus(at::gelu(x, "tanh")).log().div(x.abs().sqrt().add(1));
}
}
, {"rms norm", MIDDLE{return x.mul(x.pow(2).mean(-1, true).add(0.1).rsqrt());
}
}
, {"dropout", MIDDLE{return at::dropout(x.relu(), 0.3, true);
}
}
, {"constant", MIDDLE{return x.add(at::linspace(0, 1, layer.units, x.options()));
}
}
, {"softmax", MIDDLE{return x.softmax(1).add(x.log_softmax(1)).add(x.softmax(0));
}
}
, {"reductions",
   MIDDLE{return x.mul(x.sum(1, true)).add(x.neg().abs().neg().amax(1, true)).add(x.mean()).add(x.mean(0));
}
}
, {"plain layer norm", MIDDLE{return at::layer_norm(x, {layer.units}, {}, {}, 0.1);
}
}
, {"layer norm of planes",
   MIDDLE{const at::Tensor gain = layer.weight({layer.units, kInputs}), shift = layer.weight({layer.units, kInputs});
return at::layer_norm(as_planes(x, batch), gain.sizes(), gain, shift, 0.1);
}
}
, {"layer norm across", MIDDLE{const at::Tensor gain = layer.weight({kInputs}), shift = layer.weight({kInputs});
return at::layer_norm(as_planes(x, batch), {kInputs}, gain, shift, 0.1);
}
}
, {"channels", MIDDLE{const int64_t more = 2 * layer.units + 1;
const at::Tensor filter = layer.weight({more, layer.units, 2}), bias = layer.weight({more});
const at::Tensor gain = layer.weight({more}), shift = layer.weight({more}), back = layer.weight({more, layer.units, 2});
const at::Tensor mean = layer.buffer({more}), variance = layer.buffer({more});
at::Tensor y = at::conv1d(as_planes(x, batch), filter, bias);
y = at::batch_norm(y, gain, shift, mean, variance, c10::GradMode::is_enabled(), 0.1, 0.1, false);
y = at::conv_transpose1d(at::max_pool1d(at::feature_dropout(y, 0.25, true), 2), back);
return at::adaptive_avg_pool1d(y, 2);
}
}
, {"linear across", MIDDLE{const at::Tensor matrix = layer.weight({2, kInputs}), bias = layer.weight({2});
return at::linear(as_planes(x, batch), matrix, bias).transpose(1, 2);
}
}
, {"low rank", MIDDLE{return batch[0].add(
                   x.matmul(layer.weight({layer.units, kInputs})).mul(2.0 / static_cast<double>(layer.units)));
}
}
, {"embedding", MIDDLE{return x.add(at::embedding(layer.weight({kClasses, layer.units}), batch[1]));
}
}
, {"cat and chunk",
   MIDDLE{const std::vector<at::Tensor> halves = at::cat({x, batch[0], x.tanh(), batch[0]}, 1).chunk(2, 1);
return halves[0].mul(halves[1].flip(1)).add(x.select(1, -1).unsqueeze(1));
}
}
, {"heads",
   MIDDLE{const at::Tensor tokens = at::linear(as_planes(x, batch).mT(), layer.weight({6 * layer.units, layer.units}));
const std::vector<at::Tensor> parts = tokens.view({x.size(0), kInputs, 3, 2, -1}).permute({2, 0, 3, 1, 4}).unbind();
return at::scaled_dot_product_attention(parts[0], parts[1], parts[2], {}, 0.0, true).transpose(1, 2).mean(1);
}
}
, {"one key head for all",
   MIDDLE{const at::Tensor shared = at::linear(batch[0], layer.weight({6, kInputs})).view({-1, 1, 3, 2});
const at::Tensor queries = x.view({x.size(0), -1, 1, 1}).mul(shared);
return at::scaled_dot_product_attention(queries, shared, shared.tanh());
}
}
, {"expand", MIDDLE{const at::Tensor token = layer.weight({1, layer.units}).expand({x.size(0), -1});
return at::cat({x, token.tanh(), x.sum(1, true).expand({-1, layer.units})}, 1);
}
}
, {"addmm", MIDDLE{const at::Tensor matrix = layer.weight({layer.units, 2 * layer.units});
return at::addmm(layer.weight({1}), x, matrix);
}
}
, {"attention with dropout", MIDDLE{const at::Tensor y = as_planes(x, batch).mT();
return at::scaled_dot_product_attention(y, y.tanh(), y, {}, 0.25);
}
}
,
}
;

using Padding = OnTarget;
INSTANTIATE_TEST_SUITE_P(, Padding, testing::Values(kEmulated, kOnCuda, kOnCudaAten),
                         testing::PrintToStringParamName());

TEST_P(Padding, EveryRuleGivesATrialItsOwnNumbers) {
  for (const auto& [name, middle] : kMiddles) {
    SCOPED_TRACE(name);
    Sweep sweep(recipes_around(middle, {3, 7, 2, 7, 5}), GetParam().options(), at::kDouble);
    ASSERT_EQ(sweep.plans.size(), 1) << sweep.plans[0].reason << sweep.plans[0].why_apart;
    EXPECT_EQ(sweep.plans[0].padded_shapes, 4) << sweep.plans[0].why_apart;
    EXPECT_TRUE(sweep.plans[0].sections.empty());
    expect_same_as_alone(sweep, 3, at::kDouble);
  }
}

TEST_P(Padding, AStateHasItsOwnShapeAndGoesOnInAnotherPadding) {
  const Middle& middle = kMiddles.at("channels");
  const std::vector<Recipe> recipes = recipes_around(middle, {3, 7, 2, 5});
  Sweep whole(GetParam(), recipes, at::kDouble), alone(GetParam(), {recipes[0]}, at::kDouble);
  Sweep later(GetParam(), {recipes[3], recipes[0]}, at::kDouble);
  for (Sweep* sweep : {&whole, &alone}) sweep->train_step(batch_at(0, at::kDouble));
  const TrialState state = whole.array(0).state(0);
  EXPECT_TRUE(near(state.training, alone.array(0).state(0).training, 1e-12));
  later.array(0).set_states(std::array<int64_t, 2>{0, 1}, std::array{whole.array(0).state(3), state});
  for (Sweep* sweep : {&later, &alone}) sweep->train_step(batch_at(1, at::kDouble));
  EXPECT_TRUE(near(later.weights(1), alone.weights(0), 1e-12));
  EXPECT_THROW(later.array(0).set_state(0, state), std::invalid_argument);
}

TEST_P(Padding, ATrialThatDivergesHarmsNoOther) {
  std::vector<Recipe> recipes = recipes_around(kMiddles.at("softmax"), {3, 7, 5});
  Sweep alone(GetParam(), {recipes[0]}, at::kDouble);
  recipes[1].optimizers[0].lr = INFINITY;
  Sweep sweep(GetParam(), recipes, at::kDouble);
  for (int64_t step = 0; step < 3; ++step) {
    for (Sweep* one : {&sweep, &alone}) one->train_step(batch_at(step, at::kDouble));
  }
  EXPECT_TRUE(std::isnan(sweep.array(0).take_train_loss()[1]));
  EXPECT_TRUE(near(sweep.weights(0), alone.weights(0), 1e-12));
}

TEST_P(Padding, HalfPrecisionStaysNearATrialAlone) {
  for (const char* name : {"dropout", "heads", "plain layer norm"}) {
    std::vector<Recipe> recipes = recipes_around(kMiddles.at(name), {3, 7}, at::kFloat);
    for (Recipe& recipe : recipes) recipe.precision = Precision::kBf16;
    Sweep sweep(recipes, GetParam().options()), alone(GetParam(), {recipes[0]});
    ASSERT_EQ(sweep.plans[0].padded_shapes, 2) << name << sweep.plans[0].why_apart;
    const Batch batch = moved_to(sweep.device, batch_at(0));
    EXPECT_TRUE(near(sweep.array(0).gradients(sweep.slot(0), batch), alone.array(0).gradients(0, batch), 0x1p-5))
        << name;
  }
}

TEST_P(Padding, WhatHasNoExactRuleStaysApartAndSaysWhy) {
  const std::map<std::string, Middle> middles = {{"`group_norm`", MIDDLE{return at::group_norm(as_planes(x, batch), 1);
}
}
, {"`scaled_dot_product_attention`",
   MIDDLE{const at::Tensor shared = at::linear(batch[0], layer.weight({12, kInputs})).view({-1, 2, 3, 2});
const at::Tensor queries = at::linear(x, layer.weight({12 * layer.units, layer.units})).view({x.size(0), -1, 3, 2});
return at::scaled_dot_product_attention(queries, shared, shared, {}, 0.0, false, {}, /*enable_gqa=*/true);
}
}
, {"`cumsum`", MIDDLE{return x.cumsum(1);
}
}
, {"`mul`", MIDDLE{return x.mul(layer.weight({layer.units == 3 ? 1 : layer.units}));
}
}
, {"whole-number",
   MIDDLE{return x.add(batch[0].mul(x.sum()).select(1, layer.units % 2).unsqueeze(1).mul(x).select(0, layer.units % 3));
}
}
,
}
;
for (const auto& [cause, middle] : middles) {
  Sweep sweep(recipes_around(middle, {3, 4}), GetParam().options(), at::kDouble);
  ASSERT_EQ(sweep.plans.size(), 2) << cause;
  EXPECT_THAT(sweep.plans[0].why_apart, testing::HasSubstr(cause));
  expect_same_as_alone(sweep, 1, at::kDouble);
}
}

TEST_P(Padding, IsLeftOutWhereItWouldMultiplyTheWorkOrDivideZeros) {
  FuserOptions options = GetParam().options();
  const auto widths_of = [&](const std::vector<Recipe>& recipes) {
    std::multiset<size_t> widths;
    for (const ArrayPlan& plan : Fuser(options, examples(at::kDouble, options.device)).plan(recipes))
      widths.insert(plan.members.size());
    return widths;
  };
  const Middle& middle = kMiddles.at("sigmoid");
  EXPECT_THAT(widths_of(recipes_around(middle, {2, 3, 4, 5, 6, 7, 50000, 40000})), testing::ElementsAre(3, 5));
  std::vector<Recipe> recipes = recipes_around(middle, {3, 4, 5});
  recipes[1].optimizers[0].eps = 0;
  EXPECT_THAT(widths_of(recipes), testing::ElementsAre(1, 2));
}

#undef MIDDLE

}  // namespace
}  // namespace hfta::fused::test
