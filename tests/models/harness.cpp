#include "tests/models/harness.h"

#include <ATen/Context.h>
#include <gmock/gmock.h>

#include <cmath>

#include "fused/cpu/kernels/targets.h"
#include "tests/fused/solo.h"
#include "tests/fused/support.h"
// This must follow our list of targets.
#include <hwy/targets.h>

namespace hfta::fused::test {
namespace {

Batch seeded_batch(const BatchMaker& make, uint64_t seed, at::ScalarType dtype) {
  at::manual_seed(seed);
  Batch batch = make();
  for (at::Tensor& one : batch) one = one.is_floating_point() ? one.to(dtype) : one;
  return batch;
}

Solo solo_on(c10::Device device, Recipe recipe) {
  recipe.build = [device, build = recipe.build] {
    Task task = build();
    for (const NamedTensor& weight : task.weights) weight.tensor.set_data(weight.tensor.detach().to(device));
    return task;
  };
  return Solo(recipe);
}

std::vector<NamedTensor> on_cpu(std::vector<NamedTensor> tensors) {
  for (NamedTensor& one : tensors) one.tensor = one.tensor.cpu();
  return tensors;
}

void compare_step(Array& array, std::vector<Solo>& solos, const Batch& batch, const Batch& validation,
                  const Comparison& how) {
  // Rounding, through up to fifty layers whose norms divide by the spread of a few numbers.
  const double tolerance = how.dtype == at::kDouble ? 1e-10 : 2e-5;
  const Batch on_device = moved_to(how.device, batch);
  std::vector<double> losses;
  for (int64_t slot = 0; slot < array.width(); ++slot) {
    array.set_weights(slot, on_cpu(solos[slot].weights()));
    const Solo::Step alone = solos[slot].step(moved_to(how.solo_device, batch));
    losses.push_back(alone.loss);
    EXPECT_TRUE(near(array.gradients(slot, on_device), on_cpu(alone.gradients), tolerance))
        << "gradients of trial " << slot;
  }
  array.train_step(on_device);

  const std::vector<double> got = array.take_train_loss();
  const auto metrics = array.evaluate(std::vector<Batch>{moved_to(how.device, validation)});
  for (int64_t slot = 0; slot < array.width(); ++slot) {
    SCOPED_TRACE(c10::str("trial ", slot));
    EXPECT_NEAR(got[slot], losses[slot], tolerance * (1 + std::abs(losses[slot])));
    const std::vector<double> wanted = solos[slot].evaluate(moved_to(how.solo_device, validation));
    ASSERT_EQ(metrics[slot].size(), wanted.size());
    for (size_t i = 0; i < wanted.size(); ++i) {
      EXPECT_NEAR(metrics[slot][i], wanted[i], tolerance * (1 + std::abs(wanted[i]))) << "metric " << i;
    }
    EXPECT_TRUE(near(array.weights(slot), on_cpu(solos[slot].weights()), tolerance));
  }
}

}  // namespace

void OnDevice::SetUp() {
  skip_if_absent(GetParam());
  use_one_core();
}

OnInstructionSet::OnInstructionSet(int64_t turn) {
  const std::vector<int64_t> all = hwy::SupportedAndGeneratedTargets();
  hwy::SetSupportedTargetsForTest(all[turn % all.size()]);
}

OnInstructionSet::~OnInstructionSet() { hwy::SetSupportedTargetsForTest(0); }

void convert(torch::nn::Module& module, at::ScalarType dtype) {
  for (const auto& tensors : {module.parameters(), module.buffers()}) {
    for (const at::Tensor& tensor : tensors) {
      if (tensor.defined() && tensor.is_floating_point()) tensor.set_data(tensor.detach().to(dtype));
    }
  }
}

std::vector<Recipe> recipes_of(const std::function<Task(int64_t trial)>& build, size_t phases) {
  std::vector<Recipe> recipes;
  for (int64_t trial = 0; trial < kTrials; ++trial) {
    Recipe& recipe = recipes.emplace_back();
    recipe.build = [=] { return build(trial); };
    recipe.key = std::to_string(trial);
    recipe.seed = 70 + trial;
    for (size_t phase = 0; phase < phases; ++phase) {
      recipe.optimizers.push_back(settings_of(phase == 0 ? OptimizerKind::kSgd : OptimizerKind::kAdam, trial));
    }
  }
  return recipes;
}

Examples examples_of(const BatchMaker& make, c10::Device device, at::ScalarType dtype) {
  std::vector<Batch> batches;  // Made now, since the Fuser seeds the same generator for the weights.
  for (uint64_t seed = 0; seed < 3; ++seed) batches.push_back(moved_to(device, seeded_batch(make, seed, dtype)));
  const int64_t rows = batches[0][0].size(0);
  return {{rows}, {rows}, [=](int64_t /*rows*/, int64_t variant) { return batches[variant % batches.size()]; }};
}

ArrayPlan expect_same_as_solo(const std::vector<Recipe>& recipes, const BatchMaker& make, const Comparison& how) {
  Fuser fuser({.device = how.device, .kernels = how.kernels, .width = kTrials},
              examples_of(make, how.device, how.dtype));
  const std::vector<ArrayPlan> plans = fuser.plan(recipes);
  ArrayPlan plan = plans[0];
  if (plans.size() != 1) {
    ADD_FAILURE() << "the trials form " << plans.size() << " arrays. " << plan.reason;
    return plan;
  }
  EXPECT_THAT(plan.operators[Rule::kLoop], testing::IsEmpty());

  Array array = fuser.make_array(recipes, plan.backend);
  std::vector<Solo> solos;
  for (const Recipe& recipe : recipes) solos.push_back(solo_on(how.solo_device, recipe));
  for (int64_t slot = 0; slot < array.width(); ++slot) {
    EXPECT_TRUE(near(array.weights(slot), on_cpu(solos[slot].weights()), 0)) << "trial " << slot << " at the start";
  }
  const Batch validation = seeded_batch(make, 99, how.dtype);
  for (int64_t step = 0; step < how.steps; ++step) {
    SCOPED_TRACE(c10::str("step ", step, " in ", how.dtype));
    compare_step(array, solos, seeded_batch(make, 100 + step, how.dtype), validation, how);
  }
  EXPECT_EQ(array.why_eager(), "");
  return plan;
}

}  // namespace hfta::fused::test
