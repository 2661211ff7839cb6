#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <torch/nn/module.h>

#include "models/dcgan.h"
#include "models/layers.h"
#include "models/losses.h"
#include "models/mobilenet.h"
#include "models/pointnet.h"
#include "models/resnet.h"
#include "models/transformer.h"
#include "tests/fused/support.h"
#include "tests/models/harness.h"

namespace hfta::fused::test {
namespace {

namespace layer = models::layer;

using Training = OnDevice;
HFTA_ON_EACH_DEVICE(Training);

constexpr int64_t kLabels = 5;

// Gives a trial's network, so that trials can differ in their constants.
using Classifier = std::function<models::Network(double trial)>;

std::vector<Recipe> classifiers(const Classifier& make, at::ScalarType dtype) {
  return recipes_of([=](int64_t trial) {
    const models::Network network = make(static_cast<double>(trial));
    convert(*network.module, dtype);
    const auto step = [=](const Batch& batch) {
      return std::vector{models::cross_entropy(network.forward(batch[0]), batch[1].flatten())};
    };
    return make_task(network.module, step, step);
  });
}

BatchMaker images(const std::vector<int64_t>& sizes) {
  return [=] { return Batch{at::randn(sizes), at::randint(kLabels, {sizes[0]}, at::kLong)}; };
}

Batch text() { return {at::randint(kLabels, {4, 6}, at::kLong), at::randint(kLabels, {4, 6}, at::kLong)}; }

// Through ATen in float64 and float32, and then on each set of our kernels that the device runs.
void expect_same_in_every_way(const Classifier& make, const BatchMaker& batch, c10::Device device) {
  expect_same_as_solo(classifiers(make, at::kDouble), batch, {.device = device, .steps = 3});
  for (const std::string kernels : {"aten", "lanes", "single", "cuda"}) {
    if ((kernels == "lanes" || kernels == "single") && !device.is_cpu()) continue;
    SCOPED_TRACE(c10::str("kernels ", kernels));
    std::vector<Recipe> recipes = classifiers(make, at::kFloat);
    if (kernels == "single") recipes = {recipes.back()};
    expect_same_as_solo(recipes, batch, {.device = device, .dtype = at::kFloat, .kernels = kernels});
  }
}

TEST_P(Training, LeNet) {
  const auto make = [](double) { return models::make_lenet({.size = 16, .classes = kLabels, .width = 4}); };
  expect_same_in_every_way(make, images({7, 1, 16, 16}), device());
}

TEST_P(Training, ConvBn) {
  const auto make = [](double) { return models::make_convbn({.size = 10, .classes = kLabels, .width = 2}); };
  expect_same_in_every_way(make, images({7, 1, 10, 10}), device());
}

TEST_P(Training, Mobile) {
  const auto make = [](double) {
    return models::make_mobile({.channels = 2, .size = 12, .classes = kLabels, .width = 4});
  };
  expect_same_in_every_way(make, images({7, 2, 12, 12}), device());
}

TEST_P(Training, EveryKindOfLayerOverOneAxisAndTwo) {
  for (const std::vector<int64_t>& input : {std::vector<int64_t>{2, 14}, {2, 14, 10}}) {
    const auto make = [=](double trial) {
      return models::make_layers(
          input, {layer::Conv{.channels = 6, .groups = 2}, layer::BatchNorm{.momentum = 0.1 + 0.2 * trial},
                  layer::Activation{"silu"}, layer::MaxPool{}, layer::Conv{.channels = 4, .padding = 1},
                  layer::GroupNorm{2}, layer::Dropout{.rate = 0.1 * trial, .whole_channels = true},
                  layer::AveragePool{}, layer::Linear{4}, layer::LayerNorm{}, layer::Activation{"gelu"},
                  layer::GlobalAveragePool{}, layer::Flatten{}, layer::Dropout{0.1 * trial}, layer::Linear{kLabels}});
    };
    std::vector<int64_t> sizes = input;
    sizes.insert(sizes.begin(), 7);
    expect_same_in_every_way(make, images(sizes), device());
  }
}

TEST_P(Training, ResNet) {
  const auto make = [](double) { return models::make_resnet({.classes = kLabels, .width = 2}); };
  expect_same_as_solo(classifiers(make, at::kDouble), images({6, 3, 36, 32}), {.device = device()});
}

TEST_P(Training, MobileNetV3) {
  const auto make = [](double trial) {
    return models::make_mobilenet_v3({.classes = kLabels, .multiplier = 0.02, .dropout = 0.2 * trial});
  };
  // On a GPU, LibTorch's hardswish rounds 1/6 to float32 even in float64, so the reference must run there too.
  expect_same_as_solo(classifiers(make, at::kDouble), images({4, 3, 36, 32}),
                      {.device = device(), .solo_device = device()});
}

models::TransformerOptions small_transformer(double dropout) {
  return {.vocabulary = kLabels, .tokens = 7, .width = 16, .heads = 2, .feedforward = 9, .dropout = dropout};
}

TEST_P(Training, Transformer) {
  expect_same_in_every_way([](double) { return models::make_transformer(small_transformer(0)); }, text, device());
  const auto with_dropout = [](double trial) { return models::make_transformer(small_transformer(0.1 + 0.2 * trial)); };
  expect_same_in_every_way(with_dropout, text, device());
}

TEST_P(Training, Bert) {
  const auto make = [](double trial) {
    return models::make_bert({.vocabulary = kLabels,
                              .tokens = 9,
                              .width = 16,
                              .heads = 2,
                              .layers = 2,
                              .feedforward = 10,
                              .dropout = 0.1 + 0.1 * trial});
  };
  const auto hidden_text = [] {  // Token 0 is padding, and token 1 hides another.
    const at::Tensor tokens = text()[0], hidden = text()[0].lt(2);
    return Batch{tokens.masked_fill(hidden, 1), tokens.masked_fill(hidden.logical_not(), -100)};
  };
  expect_same_in_every_way(make, hidden_text, device());
}

// Only in float64. In float32 its norms amplify rounding past the tolerance, on lanes and through ATen alike.
TEST_P(Training, PointNetForCloudsAndForPoints) {
  for (const bool segments : {false, true}) {
    const auto build = [=](int64_t trial) {
      const double share = 0.1 * static_cast<double>(trial + 1);
      const auto net = models::make_pointnet({.classes = kLabels, .segments = segments, .width = 2, .dropout = share});
      convert(*net.module, at::kDouble);
      const auto step = [=](const Batch& batch) {
        const auto [logits, penalty] = net.forward(batch[0]);
        return std::vector{models::cross_entropy(logits, batch[1]).add(penalty.mul(share)), penalty};
      };
      return make_task(net.module, step, step);
    };
    const auto clouds = [=] {
      return Batch{at::randn({6, 9, 3}), at::randint(kLabels, {segments ? 54 : 6}, at::kLong)};
    };
    expect_same_as_solo(recipes_of(build), clouds, {.device = device()});
  }
}

TEST_P(Training, DcganInTwoPhases) {
  const auto build = [](at::ScalarType dtype, int64_t /*trial*/) {
    const models::Dcgan gan = models::make_dcgan({.size = 16, .latent = 7, .width = 2});
    convert(*gan.module, dtype);
    const auto judge = [=](const Batch& batch) { return std::vector{gan.discriminator_loss(batch[0], batch[1])}; };
    const auto forge = [=](const Batch& batch) { return std::vector{gan.generator_loss(batch[1])}; };
    Task task =
        make_task(gan.module, judge, [=](const Batch& batch) { return std::vector{judge(batch)[0], forge(batch)[0]}; });
    std::vector<Phase> phases = {{judge}, {forge}};
    for (const std::string& name : task.phases[0].trains) phases[name.starts_with("generator.")].trains.push_back(name);
    task.phases = phases;
    return task;
  };
  const auto batch = [] { return Batch{at::randn({5, 3, 16, 16}).tanh(), at::randn({5, 7})}; };
  expect_same_as_solo(recipes_of(std::bind_front(build, at::kDouble), 2), batch, {.device = device(), .steps = 3});
  expect_same_as_solo(recipes_of(std::bind_front(build, at::kFloat), 2), batch,
                      {.dtype = at::kFloat, .kernels = "lanes"});
}

TEST_P(Training, HalfTypesStayFusedAndNearFloat32) {
  const std::vector<std::pair<Classifier, BatchMaker>> cases = {
      {[](double) { return models::make_mobile({.size = 12, .classes = kLabels, .width = 4}); },
       images({8, 1, 12, 12})},
      {[](double) { return models::make_lenet({.size = 16, .classes = kLabels, .width = 4}); }, images({8, 1, 16, 16})},
      {[](double) { return models::make_transformer(small_transformer(0)); }, text},
      {[](double trial) { return models::make_transformer(small_transformer(0.1 + 0.1 * trial)); }, text}};
  for (const auto& [make, batch] : cases) {
    const Examples batches = examples_of(batch, device(), at::kFloat);
    Fuser fuser({.device = device(), .kernels = "aten", .width = kTrials}, batches);
    std::vector<double> wanted;
    for (const Precision precision : {Precision::kFp32, Precision::kBf16, Precision::kFp16}) {
      std::vector<Recipe> recipes = classifiers(make, at::kFloat);
      for (Recipe& recipe : recipes) recipe.precision = precision;
      std::vector<ArrayPlan> plans = fuser.plan(recipes);
      ASSERT_EQ(plans.size(), 1) << plans[0].reason;
      EXPECT_TRUE(plans[0].operators[Rule::kLoop].empty());
      Array array = fuser.make_array(recipes, plans[0].backend);
      array.train_step(batches.make(0, 0));
      const std::vector<double> losses = array.take_train_loss();
      if (precision == Precision::kFp32) {
        wanted = losses;
        continue;
      }
      EXPECT_NE(losses, wanted);
      for (int64_t slot = 0; slot < kTrials; ++slot)
        EXPECT_NEAR(losses[slot], wanted[slot], 0.02);  // bfloat16 has 8 bits.
    }
  }
}

// A library may run a grouped convolution as a dense one with zeros between the groups, and 0 * NaN is NaN.
TEST_P(Training, ANanStaysInItsTrial) {
  const std::vector<std::pair<Classifier, BatchMaker>> cases = {
      {[](double) { return models::make_lenet({.size = 16, .classes = kLabels}); }, images({8, 1, 16, 16})},
      {[](double) { return models::make_convbn({.size = 12, .classes = kLabels, .width = 4}); },
       images({8, 1, 12, 12})},
      {[](double) { return models::make_mobile({.size = 12, .classes = kLabels, .width = 8}); },
       images({8, 1, 12, 12})},
      {[](double) { return models::make_transformer(small_transformer(0)); }, text}};
  for (const auto& [make, batch] : cases) {
    const std::vector<Recipe> recipes = classifiers(make, at::kFloat);
    const Examples batches = examples_of(batch, device(), at::kFloat);
    Fuser fuser({.device = device()}, batches);
    Array healthy = fuser.make_array(recipes, "aten"), poisoned = fuser.make_array(recipes, "aten");
    const std::vector<NamedTensor> weights = poisoned.weights(1);
    weights[0].tensor.fill_(NAN);
    poisoned.set_weights(1, weights);
    for (int64_t step = 0; step < 2; ++step) {
      for (Array* array : {&healthy, &poisoned}) array->train_step(batches.make(0, step));
    }
    EXPECT_TRUE(std::isnan(poisoned.take_train_loss()[1]));
    for (const int64_t slot : {0, 2}) {  // A GPU's sums have no fixed order.
      EXPECT_TRUE(near(poisoned.weights(slot), healthy.weights(slot), device().is_cpu() ? 0 : 1e-4));
    }
  }
}

}  // namespace
}  // namespace hfta::fused::test
