#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/elu.h>
#include <ATen/ops/feature_dropout.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/mse_loss.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>
#include <gmock/gmock.h>
#include <torch/csrc/autograd/autograd.h>
#include <torch/csrc/autograd/custom_function.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/rnn.h>
#include <torch/nn/modules/transformerlayer.h>

#include "tests/fused/support.h"

namespace hfta::fused::test {
namespace {

namespace nn = torch::nn;
using testing::Contains;
using testing::HasSubstr;

// Gives the design of a trial, so that trials can differ in their constants.
using Family = std::function<Design(double trial)>;
using Body = std::function<at::Tensor(const at::Tensor& hidden, const Batch& batch)>;

// A linear layer to [rows, 6], the body, a linear layer and a loss. The body keeps the shape.
Loss around(nn::Module& module, const Body& body) {
  nn::Linear first = module.register_module("first", nn::Linear(kInputs, 6));
  nn::Linear last = module.register_module("last", nn::Linear(6, kClasses));
  return [=](const Batch& batch) mutable { return at::mse_loss(last(body(first(batch[0]), batch)), batch[2]); };
}

Design with_body(const Body& body) {
  return [=](nn::Module& module) { return around(module, body); };
}

class Captured : public testing::TestWithParam<c10::DeviceType> {
 protected:
  void SetUp() override { skip_if_absent(GetParam()); }

  static std::vector<Target> own_kernels() {
    return GetParam() == c10::kCPU ? std::vector{kOnLanes, kEmulated} : std::vector{kOnCuda};
  }

  // Four trials must form one array, and match their modules on our kernels, and through ATen in double. Gives ATen's
  // plan.
  static ArrayPlan expect_family_fuses(const Family& family) {
    const auto expect = [&](const Target& target, at::ScalarType dtype) {
      SCOPED_TRACE(target.name);
      std::vector<Recipe> recipes;
      for (int64_t trial = 0; trial < 4; ++trial) recipes.push_back(recipe_of(family(trial), trial, dtype));
      Sweep sweep(recipes, target.options(), dtype);
      EXPECT_EQ(sweep.plans.size(), 1) << sweep.plans[0].reason;
      expect_same_as_alone(sweep, 4, dtype);
      return sweep.plans[0];
    };
    for (const Target& target : own_kernels()) expect(target, at::kFloat);
    return expect(GetParam() == c10::kCPU ? kOnAten : kOnCudaAten, at::kDouble);
  }

  static ArrayPlan expect_fuses(const Design& design) {
    return expect_family_fuses([&](double /*trial*/) { return design; });
  }
};

INSTANTIATE_TEST_SUITE_P(, Captured, testing::Values(c10::kCPU, c10::kCUDA),
                         [](const auto& test) { return test.param == c10::kCPU ? "Cpu" : "Cuda"; });

// A GPU's generator gives other numbers than the reference's.
using CapturedOnCpu = Captured;
INSTANTIATE_TEST_SUITE_P(, CapturedOnCpu, testing::Values(c10::kCPU));

// The trials must train through their own modules, for this reason, and still match them.
void expect_unfused(const Design& design, const std::string& reason) {
  Sweep sweep({recipe_of(design, 0), recipe_of(design, 1)}, {});
  ASSERT_EQ(sweep.plans.size(), 2);
  EXPECT_EQ(sweep.plans[0].backend, kUnfused);
  EXPECT_THAT(sweep.plans[0].reason, HasSubstr(reason));
  expect_same_as_alone(sweep, 4);
}

TEST_P(Captured, ConvolutionBatchNormAndDropoutKeepTheirOwnMasksAndStatistics) {
  ArrayPlan plan = expect_fuses([](nn::Module& module) {
    nn::Conv1d conv = module.register_module("conv", nn::Conv1d(nn::Conv1dOptions(2, 4, 3).padding(1).groups(2)));
    nn::BatchNorm1d norm = module.register_module("norm", nn::BatchNorm1d(4));
    return around(module, [=, &module](const at::Tensor& x, const Batch&) mutable {
      const at::Tensor y = at::dropout(norm(conv(x.view({-1, 2, 3}))).tanh(), 0.5, module.is_training());
      return y.view({-1, 6, 2}).mean(2);
    });
  });
  EXPECT_THAT(plan.operators[Rule::kAten], testing::IsSupersetOf({"conv1d", "batch_norm", "dropout"}));
  EXPECT_THAT(plan.operators[Rule::kBatching], Contains("tanh"));
  EXPECT_THAT(plan.operators[Rule::kLoop], testing::IsEmpty());
}

TEST_P(Captured, AnOperatorWithNoRuleRunsInALoop) {
  ArrayPlan plan = expect_family_fuses([](double trial) {
    return with_body([=](const at::Tensor& x, const Batch&) { return x.hardshrink(0.1 + 0.1 * trial); });
  });
  EXPECT_THAT(plan.operators[Rule::kLoop], testing::ElementsAre("hardshrink"));
}

TEST_P(Captured, ARecurrentLayerNeedsNoLoop) {
  ArrayPlan plan = expect_fuses([](nn::Module& module) {
    nn::LSTM lstm = module.register_module("lstm", nn::LSTM(nn::LSTMOptions(3, 3).batch_first(true)));
    return around(module, [=](const at::Tensor& x, const Batch&) mutable {
      return std::get<0>(lstm(x.view({-1, 2, 3}))).flatten(1);
    });
  });
  EXPECT_THAT(plan.operators[Rule::kLoop], testing::IsEmpty());
}

TEST_P(Captured, ATransformerLayerWithEmbeddings) {
  expect_fuses([](nn::Module& module) {
    nn::Embedding table = module.register_module("table", nn::Embedding(kClasses, 6));
    nn::TransformerEncoderLayer layer = module.register_module(
        "layer", nn::TransformerEncoderLayer(nn::TransformerEncoderLayerOptions(6, 2).dim_feedforward(5).dropout(0.2)));
    return around(module, [=](const at::Tensor& x, const Batch& batch) mutable {
      return layer((x + table(batch[1])).unsqueeze(1)).squeeze(1);
    });
  });
}

TEST_P(Captured, WritesInPlaceReachEveryView) {
  expect_fuses(with_body([](const at::Tensor& x, const Batch& batch) {
    const at::Tensor earlier_view = x.t();
    x.narrow(1, 1, 2).mul_(3);
    x.select(1, 4).copy_(batch[0].select(1, 0));
    x.view({-1}).add_(0.5);
    at::Tensor built = at::zeros(x.sizes(), x.options());
    built.narrow(1, 0, 3).add_(x.narrow(1, 3, 3));
    built.unsqueeze_(0).div_(2).squeeze_(0);
    return earlier_view.t() + built;
  }));
}

TEST_P(Captured, AWriteToTheBatchStaysInsideTheStep) {
  expect_fuses(with_body([](const at::Tensor& x, const Batch& batch) { return x + batch[2].mul_(2).mean(1, true); }));
}

TEST_P(Captured, BuffersDetachAndNoGradKeepTheirMeaning) {
  expect_fuses([](nn::Module& module) {
    const at::Tensor average = module.register_buffer("average", at::zeros({6}));
    const at::Tensor frozen = module.register_parameter("frozen", at::randn({6, 6}), /*requires_grad=*/false);
    return around(module, [=](const at::Tensor& x, const Batch&) {
      at::Tensor scale;
      {
        const c10::NoGradGuard no_grad;
        average.lerp_(x.mean(0), 0.25);
        scale = x.sigmoid();
      }
      return (x - average).mm(frozen.t()) * scale + x.detach().tanh();
    });
  });
}

TEST_P(Captured, AWeightOrAValueUsedTwiceGetsBothGradients) {
  expect_fuses([](nn::Module& module) -> Loss {
    nn::Linear first = module.register_module("first", nn::Linear(kInputs, kClasses));
    nn::Linear twice = module.register_module("twice", nn::Linear(kClasses, kClasses));
    return
        [=](const Batch& batch) mutable { return at::mse_loss(twice(twice(first(batch[0]).relu()).relu()), batch[2]); };
  });
  expect_fuses([](nn::Module& module) {
    nn::Linear layer = module.register_module("layer", nn::Linear(6, 6));
    return around(module, [=](const at::Tensor& x, const Batch&) mutable {
      const at::Tensor y = x.relu();
      return layer(y).tanh() + layer(y) * y + x;
    });
  });
}

TEST_P(Captured, NumbersAndConstantsThatDifferBecomeVectors) {
  ArrayPlan plan = expect_family_fuses([](double trial) {
    return with_body([=](const at::Tensor& x, const Batch&) {
      const at::Tensor offsets = at::ones({6}, x.options()).cumsum(0) * (trial + 1);
      const at::Tensor y = at::leaky_relu(x * (1 + trial) - 0.1 * trial, 0.1 * trial) + 0.5 * trial;
      return at::elu(y / (2 + trial), 1 + trial).clamp(-0.3 - trial, 0.9) + offsets / 24;
    });
  });
  EXPECT_THAT(plan.operators[Rule::kLoop], testing::IsEmpty());
}

TEST(Capture, AnUnregisteredTensorFollowsItsTrialsSeed) {
  const Design design = [](nn::Module& module) {
    const at::Tensor noise = at::randn({6});
    return around(module, [=](const at::Tensor& x, const Batch&) { return x * noise; });
  };
  std::vector<Recipe> recipes = {recipe_of(design, 0), recipe_of(design, 1)};
  recipes[1].key = recipes[0].key;
  Sweep sweep(recipes, {});
  ASSERT_EQ(sweep.plans.size(), 1) << sweep.plans[0].reason;
  expect_same_as_alone(sweep, 2);
}

TEST_P(CapturedOnCpu, OtherRandomOperatorsDrawPerTrial) {
  expect_fuses(with_body([](const at::Tensor& x, const Batch&) {
    return at::feature_dropout((x + at::randn(x.sizes(), x.options())).unsqueeze(2), 0.3, true).squeeze(2);
  }));
}

TEST_P(Captured, IgnoredLabelsAndMaskedClassesDoNotCount) {
  expect_fuses([](nn::Module& module) -> Loss {
    nn::Linear layer = module.register_module("layer", nn::Linear(kInputs, kClasses));
    return [=](const Batch& batch) mutable {
      const at::Tensor logits = layer(batch[0]);
      logits.select(1, 1).fill_(-INFINITY);
      const at::Tensor labels = batch[1].clone();
      labels[0].fill_(0);
      return at::cross_entropy_loss(logits, labels, {}, at::Reduction::Mean, /*ignore_index=*/1);
    };
  });
}

TEST_P(Captured, HostReadsOfConstantsAreFine) {
  expect_fuses(with_body(
      [](const at::Tensor& x, const Batch&) { return x.equal(x) ? x * at::ones({3}).sum().item<double>() : x; }));
}

TEST_P(Captured, TwoPhasesTrainTheirOwnWeights) {
  const auto build = [] {
    auto module = std::make_shared<nn::Module>();
    nn::Linear maker = module->register_module("maker", nn::Linear(kInputs, kClasses));
    nn::Linear judge = module->register_module("judge", nn::Linear(kClasses, kClasses));
    const auto loss = [=](double sign) {
      return [=](const Batch& batch) mutable {
        return std::vector{at::mse_loss(judge(maker(batch[0]).tanh()), batch[2] * sign)};
      };
    };
    Task task = make_task(module, loss(1), loss(1));
    task.phases = {{loss(1), {"judge.weight", "judge.bias"}}, {loss(-1), {"maker.weight", "maker.bias"}}};
    return task;
  };
  std::vector<Target> targets = own_kernels();
  targets.push_back(GetParam() == c10::kCPU ? kOnAten : kOnCudaAten);
  for (const Target& target : targets) {
    std::vector<Recipe> recipes;
    for (int64_t trial = 0; trial < 3; ++trial) {
      recipes.push_back({build,
                         "",
                         static_cast<uint64_t>(trial),
                         {settings_of(OptimizerKind::kAdam, trial), settings_of(OptimizerKind::kSgd, trial + 3)}});
    }
    Sweep sweep(recipes, target.options());
    ASSERT_EQ(sweep.plans.size(), 1) << sweep.plans[0].reason;
    expect_same_as_alone(sweep, 4);
  }
}

TEST(Refusal, ABranchOnAValueThoughItIsNeverTaken) {
  expect_unfused(with_body([](const at::Tensor& x, const Batch&) { return x.max().item<double>() > 1e6 ? x * 0 : x; }),
                 "on the host (`item`)");
}

TEST(Refusal, AShapeThatDependsOnTheData) {
  expect_unfused(with_body([](const at::Tensor& x, const Batch&) { return x + x.masked_select(x > 0).mean(); }),
                 "shape depends on the data (`masked_select`)");
  expect_unfused(
      with_body([](const at::Tensor& x, const Batch& batch) { return x + x.index({batch[1] > 0}).sum(0) / 9; }),
      "shape depends on the data (`index`)");
}

struct ClipsOnlyHugeGradients : torch::autograd::Function<ClipsOnlyHugeGradients> {
  static at::Tensor forward(torch::autograd::AutogradContext* /*context*/, const at::Tensor& x) { return x.clone(); }
  static std::vector<at::Tensor> backward(torch::autograd::AutogradContext* /*context*/,
                                          const std::vector<at::Tensor>& gradients) {
    return {gradients[0].clamp(-1e6, 1e6)};
  }
};

TEST_P(Captured, ACustomBackwardPassIsRecorded) {
  expect_fuses(with_body([](const at::Tensor& x, const Batch&) {
    return ClipsOnlyHugeGradients::apply(x / 1e9) * 1e9;  // Which are then clipped.
  }));
}

TEST(Refusal, ABackwardPassThatNoNumericalCheckWouldNotice) {
  const auto clip = [](const at::Tensor& gradient) { return gradient.clamp(-1e6, 1e6); };
  expect_unfused(with_body([=](const at::Tensor& x, const Batch&) {
                   if (x.requires_grad()) x.register_hook(clip);
                   return x;
                 }),
                 "hook");
  expect_unfused(
      [=](nn::Module& module) {
        Loss loss = around(module, [](const at::Tensor& x, const Batch&) { return x; });
        module.parameters()[0].register_hook(clip);
        return loss;
      },
      "hook");
}

TEST(Refusal, GradientsInsideTheForwardPass) {
  expect_unfused(with_body([](const at::Tensor& x, const Batch&) {
                   if (!x.requires_grad()) return x;
                   return x + torch::autograd::grad({x.sin().sum()}, {x}, {}, true, true)[0];
                 }),
                 "runs a backward pass");
}

TEST(Refusal, WritesThatAutogradDoesNotSee) {
  expect_unfused(with_body([](const at::Tensor& x, const Batch&) {
                   x.detach().clamp_(-0.5, 0.5);
                   return x;
                 }),
                 "where autograd does not see it");
}

// These change with every call, so a twin that also saw other calls cannot be their reference.
std::string reason_for(const Design& design) {
  return Fuser({}, examples()).plan(std::vector{recipe_of(design, 0)})[0].reason;
}

TEST(Refusal, StateThatIsNotABuffer) {
  EXPECT_THAT(reason_for([](nn::Module& module) {
                const at::Tensor calls = at::zeros({});
                return around(module, [=](const at::Tensor& x, const Batch&) { return x * calls.add_(1); });
              }),
              HasSubstr("neither a parameter nor a registered buffer"));
  EXPECT_THAT(reason_for([](nn::Module& module) {
                const at::Generator own = at::detail::createCPUGenerator(1);
                return around(module, [=](const at::Tensor& x, const Batch&) { return x + at::randn({6}, own); });
              }),
              HasSubstr("generator of its own"));
}

TEST(SelfCheck, FindsACounterOnTheHostAndDataReadThroughAPointer) {
  EXPECT_THAT(reason_for([](nn::Module& module) {
                return around(module, [calls = 0.0](const at::Tensor& x, const Batch&) mutable { return x * ++calls; });
              }),
              HasSubstr("differ in the loss"));
  expect_unfused(with_body([](const at::Tensor& x, const Batch& batch) { return x * batch[0].data_ptr<float>()[0]; }),
                 "differ in the loss");
}

TEST(SelfCheck, FindsACounterThatChangesOnlyGradients) {
  EXPECT_THAT(reason_for([](nn::Module& module) {
                return around(module, [calls = 0.0](const at::Tensor& x, const Batch&) mutable {
                  return x + (x - x.detach()) * (0.01 * ++calls);
                });
              }),
              HasSubstr("differ in the gradient of \"first.weight\""));
}

TEST(SelfCheck, AllowsReLUsThatRoundingTips) {
  EXPECT_EQ(reason_for([](nn::Module& module) {
              nn::Linear layer = module.register_module("layer", nn::Linear(6, 600));
              return around(module, [=](const at::Tensor& x, const Batch&) mutable {
                const at::Tensor y = layer(x);
                const at::Tensor same = (x.unsqueeze(1) * layer->weight).sum(2) + layer->bias;
                return x + (y - same.detach()).relu().view({-1, 6, 100}).mean(2) / 10;  // Rounding decides each.
              });
            }),
            "");
}

}  // namespace
}  // namespace hfta::fused::test
