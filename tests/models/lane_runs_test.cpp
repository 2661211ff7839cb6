// Lane operators together: what they absorb, the chunks that they hand on, and the memory that they share.
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/batch_norm.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/conv_transpose2d.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/max_pool2d.h>
#include <ATen/ops/rand.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>
#include <gmock/gmock.h>

#include "fused/cpu/kernels/vector.h"
#include "models/layers.h"
#include "models/losses.h"
#include "models/mobilenet.h"
#include "models/resnet.h"
#include "models/transformer.h"
#include "tests/fused/support.h"
#include "tests/models/rule_case.h"

namespace hfta::fused::test {
namespace {

class LaneRuns : public RuleTest {
 protected:
  LaneRuns() { rule_ = Rule::kKernel; }

  // Of about the size that keeps a layer's results near 1.
  static Operand filters(const Sizes& sizes) {
    return {Operand::kTrained, [=] { return at::randn(sizes).div(std::sqrt(c10::numelements_from_dim(1, sizes))); }};
  }
};
INSTANTIATE_TEST_SUITE_P(, LaneRuns, testing::Values(c10::kCPU), [](const auto&) { return "Cpu"; });

// Each step takes the value before it, or at times an earlier one, and keeps the shape.
TEST_P(LaneRuns, RandomGraphs) {
  enum Place : size_t { kX, kDense, kDepthwise, kScale, kShift, kMean, kVariance, kRow };
  for_random_cases(120, [&] {
    const int64_t channels = draw(2, 5), side = flip() ? draw(2, 4) : draw(15, 18);  // The large ones take chunks.
    const Sizes sizes = {draw(5, 9), channels, side, side + 1}, one = {1, 1}, three = {3, 3};
    struct Step {
      int64_t kind, back, other_back;
    };
    std::vector<Step> steps;
    while (steps.size() < 9) {
      steps.push_back({draw(0, 13), draw(0, 4) == 0 ? draw(0, 3) : 0, draw(0, 3)});
      for (const int64_t follower : {3, 4}) {  // A batch norm, a ReLU.
        if (steps.back().kind < follower && flip()) steps.push_back({follower, 0, 0});
      }
    }
    std::string listed = c10::str(at::IntArrayRef(sizes));
    for (const auto [kind, back, other_back] : steps) listed += c10::str(" ", kind, "(", back, ", ", other_back, ")");
    SCOPED_TRACE(listed);
    const Operand statistic{Operand::kBuffer, [=] { return at::rand({channels}).add(0.5); }};
    const std::vector operands = {any(sizes),
                                  filters({channels, channels, 3, 3}),
                                  filters({channels, 1, 3, 3}),
                                  trained({channels}),
                                  trained({channels}),
                                  statistic,
                                  statistic,
                                  filters({side + 1, side + 1})};
    expect_rule("", operands, [=](const Inputs& in) {
      const auto apply = [&](int64_t kind, const at::Tensor& x, const at::Tensor& other) {
        switch (kind) {
          case 0:
            return at::conv2d(x, in[kDense], in[kShift], one, one, one);
          case 1:
            return at::conv2d(x, in[kDepthwise], {}, one, one, one, channels);
          case 2:
            return at::conv_transpose2d(x, in[kDense], {}, one, one, {0, 0}, 1, one);
          case 3:
            return at::batch_norm(x, in[kScale], in[kShift], in[kMean], in[kVariance], in.training, 0.2, 0.1, false);
          case 4:
            return x.relu();
          case 5:
            return at::max_pool2d(x, three, one, one, one);
          case 6:
            return at::avg_pool2d(x, three, one, one);
          case 7:
            return x + other;
          case 8:
            return x.mean({2, 3}, true).sigmoid() * other;
          case 9:
            return x.flatten(1).view(sizes);
          case 10:
            return at::linear(x, in[kRow]);
          case 11:
            return at::layer_norm(x, {side, side + 1}, {}, {}, 0.1);
          case 12:
            return x.detach() + other.flip(1);
          default:
            return x.sin();  // It has no lane kernel, so the run ends here.
        }
      };
      std::vector<at::Tensor> values(4, in[kX]);
      for (const auto [kind, back, other_back] : steps) {
        values.push_back(apply(kind, values.rbegin()[back], values.rbegin()[other_back]));
      }
      return values.back() + in[kShift].view({-1, 1, 1});
    });
  });
}

// A layer applies its ReLU and dropout itself, and the next layer their backward pass, unless a value has another use.
TEST_P(LaneRuns, LinearLayersWithDropout) {
  for_random_cases(30, [&] {
    const int64_t width = draw(2, 9), has_relu = draw(0, 7) | draw(0, 7), has_dropout = draw(0, 7) | draw(0, 7);
    const int64_t reused = draw(0, 17);
    expect_rule("linear",
                {any({draw(2, 40), width}), filters({width, width}), filters({width, width}), trained({width})},
                [=](const Inputs& in) {
                  std::vector values = {in[0]};
                  for (int64_t layer = 0; layer < 3; ++layer) {
                    values.push_back(at::linear(values.back(), in[1 + layer % 2], in[3]));
                    if (has_relu >> layer & 1) values.push_back(values.back().relu());
                    if (has_dropout >> layer & 1) {
                      values.push_back(at::dropout(values.back(), 0.1 + 0.1 * in.trial, in.training));
                    }
                  }
                  return reused < std::ssize(values) ? values.back() + values[reused] : values.back();
                });
  });
}

// With more terms and columns than a block has, and last chunks that are short.
TEST_P(LaneRuns, ConvolutionsOfManyChannels) {
  for_random_cases(12, [&] {
    const int64_t inputs = draw(17, 45), outputs = draw(5, 23), stride = draw(1, 2), kernel = draw(1, 3);
    expect_rule(
        "conv2d", {trained({draw(3, 7), inputs, 11, 12}), filters({outputs, inputs, kernel, 3}), any({outputs})},
        [=](const Inputs& in) { return at::conv2d(in[0], in[1], in[2], {stride, stride}, Sizes{1, 1}, {1, 1}) * 99; });
  });
}

struct SmallModel {
  const char* name;
  std::function<models::Network()> make;
  BatchMaker batch;

  [[nodiscard]] Recipe recipe(int64_t trial) const {
    const auto build = [make = make] {
      const models::Network network = make();
      const auto step = [=](const Batch& given) {
        return std::vector{models::cross_entropy(network.forward(given[0]), given[1])};
      };
      return make_task(network.module, step, step);
    };
    return {build, name, static_cast<uint64_t>(trial), {settings_of(OptimizerKind::kAdam, trial)}};
  }
};

std::vector<SmallModel> small_models() {
  const auto pictures = [] { return Batch{at::randn({6, 1, 16, 16}), at::randint(3, {6}, at::kLong)}; };
  const auto tokens = [] { return Batch{at::randint(3, {2, 9}, at::kLong), at::randint(3, {18}, at::kLong)}; };
  const auto transformer = [](double dropout) {
    return [=] {
      return models::make_transformer(
          {.vocabulary = 3, .tokens = 9, .width = 6, .heads = 2, .feedforward = 5, .dropout = dropout});
    };
  };
  return {
      {"lenet", [] { return models::make_lenet({.size = 16, .classes = 3, .width = 4}); }, pictures},
      {"convbn", [] { return models::make_convbn({.size = 16, .classes = 3, .width = 3}); }, pictures},
      {"mobile", [] { return models::make_mobile({.size = 16, .classes = 3, .width = 3}); }, pictures},
      {"resnet", [] { return models::make_resnet({.channels = 1, .classes = 3, .width = 2, .blocks = 1}); }, pictures},
      {"mobilenet", [] { return models::make_mobilenet_v3({.channels = 1, .classes = 3, .multiplier = 0.02}); },
       pictures},
      {"transformer", transformer(0), tokens},
      {"transformer with dropout", transformer(0.2), tokens},
      {"bert",
       [] {
         return models::make_bert(
             {.vocabulary = 3, .tokens = 9, .width = 6, .heads = 2, .layers = 1, .feedforward = 5});
       },
       tokens}};
}

TEST(WholeModelsOnLanes, StayThereAndGiveTheSameBitsInAnySlotBesideANan) {
  use_one_core();
  for (const SmallModel& model : small_models()) {
    SCOPED_TRACE(model.name);
    std::vector<Recipe> recipes;
    for (int64_t trial = 0; trial < cpu::Simd().lanes(); ++trial) recipes.push_back(model.recipe(trial));
    const Examples batches = examples_of(model.batch, c10::kCPU, at::kFloat);
    Fuser fuser({}, batches);
    ArrayPlan plan = fuser.plan(recipes).at(0);
    ASSERT_EQ(plan.backend, "lanes") << plan.reason;
    for (const Rule rule : {Rule::kAten, Rule::kBatching, Rule::kLoop}) {  // But for batch norm's count of its steps.
      EXPECT_THAT(plan.operators[rule], testing::Each("add.Scalar"));
    }

    Array pack = fuser.make_array(recipes, "lanes"), alone = fuser.make_array({&recipes.back(), 1}, "lanes");
    const std::vector<NamedTensor> poisoned = pack.weights(0);
    poisoned[0].tensor.fill_(NAN);
    pack.set_weights(0, poisoned);
    for (int64_t step = 0; step < 3; ++step) {
      for (Array* array : {&pack, &alone}) array->train_step(batches.make(0, step));
    }
    const std::vector<Batch> validation = {batches.make(0, 0)};
    EXPECT_TRUE(std::isnan(pack.take_train_loss()[0]));
    EXPECT_TRUE(near(pack.weights(cpu::Simd().lanes() - 1), alone.weights(0), 0));
    EXPECT_EQ(pack.evaluate(validation).back(), alone.evaluate(validation)[0]);
  }
}

TEST(WholeModelsOnLanes, GiveTheSameBitsOnAnyNumberOfThreads) {
  use_one_core();
  const auto pictures = [] { return Batch{at::randn({16, 1, 28, 28}), at::randint(3, {16}, at::kLong)}; };
  const auto rows = [] { return Batch{at::randn({33, 301}), at::randint(3, {33}, at::kLong)}; };
  const std::vector<models::Layer> layers = {models::layer::Linear{333}, models::layer::Activation{"relu"},
                                             models::layer::Linear{99}};
  // These are large enough for their products, contractions and updates to be shared.
  for (const SmallModel& model : std::vector<SmallModel>{
           {"mlp", [&] { return models::make_layers({301}, layers); }, rows},
           {"convbn", [] { return models::make_convbn({.size = 28, .classes = 3, .width = 9}); }, pictures}}) {
    for (const std::string backend : {"lanes", "single"}) {
      SCOPED_TRACE(c10::str(model.name, " on ", backend));
      const Examples batches = examples_of(model.batch, c10::kCPU, at::kFloat);
      Fuser fuser({}, batches);
      const std::vector recipes = {model.recipe(0)};
      Array one = fuser.make_array(recipes, backend), many = fuser.make_array(recipes, backend);
      ASSERT_EQ(many.backend(), backend);
      for (const int64_t threads : {3, 2, 5, 1, 2}) {
        many.set_threads(threads);
        for (Array* array : {&one, &many}) array->train_step(batches.make(0, threads));
      }
      EXPECT_TRUE(near(many.weights(0), one.weights(0), 0));
    }
  }
}

// Alone, its dropouts are left out, so that other operators become neighbours.
TEST(WholeModelsOnLanes, ATrialWithNoDropoutHasTheSameBitsBesideOneWithSome) {
  const std::vector<Recipe> recipes = recipes_of([](int64_t trial) {
    namespace layer = models::layer;
    const double rate = 0.2 * static_cast<double>(trial);
    const models::Network network =
        models::make_layers({1, 24, 24}, {layer::Conv{3}, layer::Dropout{rate}, layer::BatchNorm{}, layer::Activation{},
                                          layer::Dropout{rate}, layer::Conv{9}, layer::Activation{},
                                          layer::Dropout{rate}, layer::MaxPool{}, layer::Flatten{}, layer::Linear{3}});
    const auto step = [=](const Batch& batch) {
      const at::Tensor x = network.forward(batch[0]), dropped = at::dropout(x, rate, true);
      return std::vector{models::cross_entropy(dropped.tanh() + dropped.sigmoid() + x, batch[1])};
    };
    return make_task(network.module, step, step);
  });
  const auto pictures = [] { return Batch{at::randn({11, 1, 24, 24}), at::randint(3, {11}, at::kLong)}; };
  const Examples batches = examples_of(pictures, c10::kCPU, at::kFloat);
  Fuser fuser({}, batches);
  Array pack = fuser.make_array(recipes, "lanes"), alone = fuser.make_array({recipes.data(), 1}, "lanes");
  for (Array* array : {&pack, &alone}) array->train_step(batches.make(0, 0));
  EXPECT_TRUE(near(pack.weights(0), alone.weights(0), 0));
}

TEST(WholeModelsOnLanes, ATokenOutOfRangeIsAnError) {
  const SmallModel model = small_models().back();
  const Examples batches = examples_of(model.batch, c10::kCPU, at::kFloat);
  Array array = Fuser({}, batches).make_array(std::vector{model.recipe(0)}, "lanes");
  const Batch batch = batches.make(0, 0);
  EXPECT_THAT([&] { array.train_step({batch[0].add(3), batch[1]}); },
              testing::ThrowsMessage<c10::IndexError>(testing::HasSubstr("out of range")));
}

}  // namespace
}  // namespace hfta::fused::test
