#include <ATen/ops/arange.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <gmock/gmock.h>

#include <cmath>
#include <limits>
#include <random>

#include "fused/cuda/kernels/block.h"
#include "tests/fused/support.h"

namespace hfta::fused::test {
namespace {

using Sizes = std::vector<int64_t>;

// Numbers from -1 to 1, [rows, sizes...], that depend on the batch alone. So all trials share them.
at::Tensor waves(const Batch& batch, const Sizes& sizes, int64_t column = 0) {
  const at::Tensor places = at::arange(c10::multiply_integers(sizes), batch[0].options()).remainder(1009) + 1;
  return batch[0].narrow(1, column, 1).mul(places).sin().unflatten(1, sizes);
}

// A loss to which each number of `y` counts differently, and whose gradients are not tiny.
at::Tensor weighed(const at::Tensor& y, const Batch& batch) {
  return y.mul(waves(batch, y.sizes().slice(1).vec(), 1)).sum().div(std::sqrt(y.numel()));
}

at::Tensor parameter(torch::nn::Module& module, const char* name, const Sizes& sizes, double deviation = 1) {
  return module.register_parameter(name, at::randn(sizes) * deviation);
}

// A layer's input: shared, or per trial and with a gradient that shows in a parameter's.
std::function<at::Tensor(const Batch&)> input_of(torch::nn::Module& module, const Sizes& sizes, bool per_trial) {
  const at::Tensor gain = per_trial ? parameter(module, "gain", sizes) : at::Tensor();
  return [=](const Batch& batch) { return per_trial ? waves(batch, sizes) * gain : waves(batch, sizes); };
}

class OwnKernels : public OnTarget {
 protected:
  // The operators must run on our kernels, and give what the module gives alone.
  static void expect_kernels(const std::vector<std::string>& operators, const Design& design, int64_t trials = 3) {
    std::vector<Recipe> recipes;
    for (int64_t trial = 0; trial < trials; ++trial) {
      recipes.push_back(recipe_of(design, trial));
      recipes.back().key = "";
    }
    Sweep sweep(recipes, GetParam().options(trials));
    ASSERT_EQ(sweep.plans.size(), 1) << sweep.plans[0].reason;
    EXPECT_THAT(sweep.plans[0].operators[Rule::kKernel], testing::IsSupersetOf(operators));
    expect_same_as_alone(sweep, GetParam().device == c10::kCPU ? 1 : 4);
    EXPECT_EQ(sweep.array(0).why_eager(), "");
  }

  int64_t draw(int64_t least, int64_t most) { return least + static_cast<int64_t>(random_() % (most - least + 1)); }

 private:
  std::mt19937 random_{7};  // NOLINT(bugprone-random-generator-seed): the same shapes every time
};

INSTANTIATE_TEST_SUITE_P(, OwnKernels, testing::Values(kEmulated, kOnCuda), testing::PrintToStringParamName());

Design linear_layer(int64_t tokens, int64_t inputs, int64_t outputs, bool per_trial, bool has_bias, bool rectified) {
  return [=](torch::nn::Module& module) -> Loss {
    const auto input = input_of(module, {tokens, inputs}, per_trial);
    const at::Tensor weight = parameter(module, "weight", {outputs, inputs}, 1 / std::sqrt(inputs));
    const at::Tensor bias = has_bias ? parameter(module, "bias", {outputs}) : at::Tensor();
    return [=](const Batch& batch) {
      const at::Tensor y = at::linear(input(batch), weight, bias);
      return weighed(rectified ? y.relu() : y, batch);
    };
  };
}

TEST_P(OwnKernels, LinearLayersOfRandomShapes) {
  for (int kind = 0; kind < 8; ++kind) {
    SCOPED_TRACE(kind);
    const bool rectified = kind & 4;
    expect_kernels({rectified ? "relu" : "linear"},
                   linear_layer(draw(1, 7), draw(1, 140), draw(1, 70), kind & 1, kind & 2, rectified));
  }
  expect_kernels({"linear"}, linear_layer(1, 1, 1, true, true, false), 1);
}

TEST_P(OwnKernels, LinearLayersWithManyResultsOrLongSums) {
  expect_kernels({"linear"}, linear_layer(100, 67, 70, true, true, false), 4);
  expect_kernels({"linear"}, linear_layer(1, 388, 332, true, true, false), 4);
  expect_kernels({"linear", "relu"}, linear_layer(1, 1100, 3, true, true, true));
}

struct Filter {
  int64_t groups = 1, inputs = 1, outputs = 1;  // Channels per group.
  Sizes image, taps, stride = {1, 1}, padding = {0, 0}, dilation = {1, 1};
};

Design convolution_layer(const Filter& f, bool per_trial, bool has_bias, bool rectified) {
  return [=](torch::nn::Module& module) -> Loss {
    const auto input = input_of(module, {f.groups * f.inputs, f.image[0], f.image[1]}, per_trial);
    const at::Tensor weight = parameter(module, "weight", {f.groups * f.outputs, f.inputs, f.taps[0], f.taps[1]},
                                        1 / std::sqrt(f.inputs * f.taps[0] * f.taps[1]));
    const at::Tensor bias = has_bias ? parameter(module, "bias", {f.groups * f.outputs}) : at::Tensor();
    return [=](const Batch& batch) {
      const at::Tensor y = at::conv2d(input(batch), weight, bias, f.stride, f.padding, f.dilation, f.groups);
      return weighed(rectified ? y.relu() : y, batch);
    };
  };
}

TEST_P(OwnKernels, ConvolutionsOfRandomShapes) {
  for (int kind = 0; kind < 16; ++kind) {
    SCOPED_TRACE(kind);
    const Filter filter{draw(1, 3),
                        draw(1, 4),
                        draw(1, 4),
                        {draw(5, 9), draw(5, 9)},
                        {draw(1, 3), draw(1, 3)},
                        {draw(1, 3), draw(1, 3)},
                        {draw(0, 2), draw(0, 2)},
                        {draw(1, 2), draw(1, 2)}};
    expect_kernels({"conv2d"}, convolution_layer(filter, kind % 4 != 0, kind & 2, kind & 4));
  }
}

TEST_P(OwnKernels, ConvolutionsWithNamedPadding) {
  for (const char* padding : {"same", "valid"}) {
    expect_kernels({"conv2d.padding"}, [=](torch::nn::Module& module) -> Loss {
      const auto input = input_of(module, {2, 7, 8}, true);
      const at::Tensor weight = parameter(module, "weight", {3, 2, 4, 3}, 0.2);  // Four taps pad one side more.
      return
          [=](const Batch& batch) { return weighed(at::conv2d(input(batch), weight, {}, 1, padding, {1, 2}), batch); };
    });
  }
}

TEST_P(OwnKernels, DepthwiseAndWideConvolutionsWithLongSums) {
  expect_kernels({"conv2d"}, convolution_layer({3, 1, 1, {23, 21}, {3, 3}, {2, 2}, {1, 1}}, true, true, false));
  expect_kernels({"conv2d"}, convolution_layer({1, 18, 35, {13, 12}, {3, 3}}, true, true, false), 2);
}

TEST_P(OwnKernels, AReluBetweenTwoLayersOrWithOtherUses) {
  for (const bool has_other_use : {false, true}) {
    expect_kernels({"conv2d", "linear", "relu"}, [=](torch::nn::Module& module) -> Loss {
      const at::Tensor first = parameter(module, "first", {3, 2, 2, 2}, 0.4);
      const at::Tensor second = parameter(module, "second", {3, 3, 1, 1}, 0.5);
      const at::Tensor third = parameter(module, "third", {8, 12}, 0.3), last = parameter(module, "last", {8, 8}, 0.4);
      return [=](const Batch& batch) {
        const at::Tensor x = at::conv2d(waves(batch, {2, 3, 3}), first).relu();
        const at::Tensor y =
            at::linear((has_other_use ? at::conv2d(x, second) + x : at::conv2d(x, second)).flatten(1), third).relu();
        return weighed(has_other_use ? at::linear(y, last) + y : at::linear(y, last), batch);
      };
    });
  }
}

TEST_P(OwnKernels, AReluBetweenLayersOfDifferentLayouts) {
  expect_kernels({"conv2d", "linear", "relu"}, [=](torch::nn::Module& module) -> Loss {
    const at::Tensor first = parameter(module, "first", {4, 3}, 0.5), last = parameter(module, "last", {5, 4}, 0.5);
    const at::Tensor filters = parameter(module, "filters", {3, 2, 1, 1}, 0.7);
    return [=](const Batch& batch) {
      return weighed(at::linear(at::conv2d(at::linear(waves(batch, {2, 3, 3}), first).relu(), filters).relu(), last),
                     batch);
    };
  });
}

TEST_P(OwnKernels, LayerNormsOfRandomShapes) {
  for (int kind = 0; kind < 4; ++kind) {
    const Sizes sizes = {draw(1, 9), draw(4, 5), draw(4, 40)};
    const Sizes normalised(sizes.end() - (kind & 2 ? 2 : 1), sizes.end());
    expect_kernels({"layer_norm"}, [=](torch::nn::Module& module) -> Loss {
      const auto input = input_of(module, sizes, kind & 1);
      const at::Tensor weight = parameter(module, "weight", normalised), bias = parameter(module, "bias", normalised);
      return [=](const Batch& batch) {
        return weighed(at::layer_norm(input(batch), normalised, weight, bias, 0.1), batch);
      };
    });
  }
}

TEST_P(OwnKernels, AttentionOfRandomShapes) {
  for (int kind = 0; kind < 6; ++kind) {
    const int64_t tokens = kind == 0 ? 45 : kind == 1 ? 32 : draw(1, 30), size = kind == 1 ? 64 : draw(1, 24);
    const int64_t heads = draw(1, 2);
    SCOPED_TRACE(c10::str(tokens, " tokens of ", size));
    expect_kernels({"scaled_dot_product_attention"}, [=](torch::nn::Module& module) -> Loss {
      const auto input = input_of(module, {tokens, 3, heads, size}, true);
      return [=](const Batch& batch) {
        const std::vector<at::Tensor> qkv = input(batch).transpose(1, 3).unbind(2);
        const at::Tensor key = kind == 2 ? waves(batch, {heads, tokens, size}, 2) : qkv[1];
        const std::optional<double> scale = kind & 2 ? std::optional(0.3) : std::nullopt;
        return weighed(at::scaled_dot_product_attention(qkv[0], key, qkv[2], {}, 0, kind & 1, scale), batch);
      };
    });
  }
}

// Whole numbers below `count`, [rows, tokens], which differ from row to row.
at::Tensor tokens_of(const Batch& batch, int64_t tokens, int64_t count) {
  return (batch[1].unsqueeze(1) + 2).mul(at::arange(tokens, batch[1].options())).remainder(count);
}

TEST_P(OwnKernels, EmbeddingsOfRandomShapes) {
  for (const int64_t padding : {-1, 2}) {
    const int64_t entries = draw(3, 70), size = draw(1, 40), tokens = padding < 0 ? draw(1, 9) : 101;
    expect_kernels({"embedding"}, [=](torch::nn::Module& module) -> Loss {
      const at::Tensor table = parameter(module, "table", {entries, size});
      return [=](const Batch& batch) {
        return weighed(at::embedding(table, tokens_of(batch, tokens, entries), padding), batch);
      };
    });
  }
}

TEST_P(OwnKernels, CrossEntropyAsTheLossOrAsPartOfIt) {
  for (int kind = 0; kind < 4; ++kind) {
    const int64_t classes = draw(3, 80), tokens = kind == 0 ? 53 : draw(2, 5);
    expect_kernels({"cross_entropy_loss"}, [=](torch::nn::Module& module) -> Loss {
      const auto input = input_of(module, {tokens, classes}, true);
      return [=](const Batch& batch) {
        const at::Tensor loss =
            at::cross_entropy_loss(input(batch).flatten(0, 1) * 5, tokens_of(batch, tokens, classes).flatten(), {},
                                   at::Reduction::Mean, /*ignore_index=*/0, kind & 2 ? 0.2 : 0);
        return kind & 1 ? loss.square() : loss;
      };
    });
  }
}

TEST_P(OwnKernels, ALabelThatIsNoClassGivesNaNs) {
  Sweep sweep({mlp_recipe(0, OptimizerKind::kSgd)}, GetParam().options());
  const Batch mislabelled = batch_of(kRows, 0);
  mislabelled[1][3] = kClasses;
  sweep.train_step(mislabelled);
  EXPECT_TRUE(std::isnan(sweep.array(0).take_train_loss()[0]));
}

TEST(Divisor, DividesExactly) {
  constexpr int kMost = std::numeric_limits<int>::max();
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 20000; ++round) {
    const int divisor = std::max(1, static_cast<int>(random() >> (1 + round % 31)));
    for (const int number :
         {0, divisor - 1, divisor, kMost / divisor * divisor - 1, kMost, static_cast<int>(random() / 2)}) {
      const auto [quotient, rest] = cuda::Divisor(divisor).divide(number);
      ASSERT_EQ(std::pair(quotient, rest), std::pair(number / divisor, number % divisor)) << number << " / " << divisor;
    }
  }
}

}  // namespace
}  // namespace hfta::fused::test
