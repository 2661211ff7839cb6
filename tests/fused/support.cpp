#include "tests/fused/support.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/randint.h>
#include <ATen/ops/randn.h>

#include "fused/core/device.h"
#include "models/losses.h"
#include "tests/fused/solo.h"

namespace hfta::fused::test {

void skip_if_absent(c10::DeviceType device) {
  if (device == c10::kCUDA && count_devices(c10::kCUDA) == 0)
    GTEST_SKIP() << "There is no GPU, or this build has no CUDA.";
}

Batch moved_to(c10::Device device, Batch batch) {
  for (at::Tensor& tensor : batch) tensor = tensor.to(device);
  return batch;
}

Batch batch_of(int64_t rows, int64_t variant, at::ScalarType dtype) {
  const at::Generator generator = at::detail::createCPUGenerator(1000 + variant);
  return {at::randn({rows, kInputs}, generator, dtype), at::randint(kClasses, {rows}, generator, at::kLong),
          at::randn({rows, kClasses}, generator, dtype)};
}

Examples examples(at::ScalarType dtype, c10::Device device) {
  return {{kRows, kLastRows}, {kRows}, [=](int64_t rows, int64_t variant) {
            return moved_to(device, batch_of(rows, variant, dtype));
          }};
}

Batch batch_at(int64_t step, at::ScalarType dtype) {
  return batch_of(step % 3 == 2 ? kLastRows : kRows, 100 + step, dtype);
}

OptimizerSettings settings_of(OptimizerKind kind, int64_t trial) {
  const auto t = static_cast<double>(trial);
  return {.kind = kind,
          .lr = (kind == OptimizerKind::kAdadelta ? 20 : 1) * (0.01 + 0.002 * t),
          .weight_decay = trial % 3 == 1 ? 0 : 0.05 + 0.02 * t,
          .momentum = trial % 4 == 3 ? 0 : 0.9 - 0.05 * t,
          .nesterov = trial % 2 == 0,
          .beta1 = 0.9 - 0.03 * t,
          .beta2 = 0.999 - 0.01 * t,
          .alpha = 0.99 - 0.01 * t,
          .rho = 0.9 - 0.02 * t,
          .eps = 1e-3 * (1 + t)};  // Large enough to matter, and to keep rounding from deciding a step's sign.
}

Recipe mlp_recipe(int64_t trial, OptimizerKind kind, models::MlpOptions options, at::ScalarType dtype,
                  double label_smoothing) {
  options.inputs = kInputs;
  options.outputs = kClasses;
  const auto build = [=] {
    auto model = std::make_shared<models::Mlp>(options);
    model->to(dtype);
    const auto train = [=](const Batch& batch) {
      return std::vector{models::cross_entropy(model->forward(batch[0]), batch[1], label_smoothing)};
    };
    const auto evaluate = [=](const Batch& batch) {
      const at::Tensor logits = model->forward(batch[0]);
      return std::vector{models::cross_entropy(logits, batch[1]), models::accuracy(logits, batch[1])};
    };
    return make_task(model, train, evaluate);
  };
  return {build,
          c10::str(options.width, " ", options.depth, options.activation, options.dropout, " ", label_smoothing),
          static_cast<uint64_t>(50 + trial),
          {settings_of(kind, trial)}};
}

Recipe recipe_of(const Design& design, int64_t trial, at::ScalarType dtype) {
  const auto build = [=] {
    auto module = std::make_shared<torch::nn::Module>();
    const Loss loss = design(*module);
    for (const at::Tensor& tensor : module->parameters()) tensor.set_data(tensor.detach().to(dtype));
    for (const at::Tensor& tensor : module->buffers()) {
      if (tensor.is_floating_point()) tensor.set_data(tensor.to(dtype));
    }
    const auto step = [loss](const Batch& batch) { return std::vector{loss(batch)}; };
    return make_task(module, step, step);
  };
  return {build, std::to_string(trial), static_cast<uint64_t>(50 + trial), {settings_of(OptimizerKind::kSgd, trial)}};
}

Sweep::Sweep(std::vector<Recipe> all, const FuserOptions& options, at::ScalarType dtype)
    : recipes(std::move(all)), device(options.device), places_(recipes.size()) {
  use_one_core();
  Fuser fuser(options, examples(dtype, device));
  plans = fuser.plan(recipes);
  for (const ArrayPlan& plan : plans) {
    std::vector<Recipe> members;
    for (const size_t member : plan.members) {
      places_[member] = {arrays_.size(), std::ssize(members)};
      members.push_back(recipes[member]);
    }
    arrays_.push_back(fuser.make_array(members, plan.backend));
  }
}

Sweep::Sweep(const Target& target, std::vector<Recipe> all, at::ScalarType dtype)
    : recipes(std::move(all)), device(target.device), plans{{.backend = target.backend}} {
  use_one_core();
  for (size_t trial = 0; trial < recipes.size(); ++trial) {
    plans[0].members.push_back(trial);
    places_.emplace_back(0, trial);
  }
  arrays_.push_back(Fuser(target.options(), examples(dtype, device)).make_array(recipes, target.backend));
}

void Sweep::train_step(const Batch& batch) {
  for (Array& one : arrays_) one.train_step(moved_to(device, batch));
}

testing::AssertionResult near(const std::vector<NamedTensor>& got, const std::vector<NamedTensor>& wanted,
                              double tolerance) {
  if (got.size() != wanted.size() || got.empty()) {
    return testing::AssertionFailure() << got.size() << " tensors, for " << wanted.size();
  }
  for (size_t i = 0; i < got.size(); ++i) {
    const auto& [name, tensor] = wanted[i];
    if (got[i].name != name || got[i].tensor.sizes() != tensor.sizes()) {
      return testing::AssertionFailure() << c10::str(got[i].name, got[i].tensor.sizes(), " for ", name, tensor.sizes());
    }
    const auto error = got[i].tensor.sub(tensor).abs().max().item<double>();
    if (!(error <= tolerance * (1 + tensor.abs().max().item<double>()))) {
      return testing::AssertionFailure() << name << " is off by " << error;
    }
  }
  return testing::AssertionSuccess();
}

void expect_same_as_alone(Sweep& sweep, int64_t steps, at::ScalarType dtype) {
  const double tolerance = dtype == at::kFloat ? 3e-6 : 1e-11;  // Some tens of roundings; more over a long run.
  const auto expect_close = [&](double got, double wanted) {
    EXPECT_NEAR(got, wanted, tolerance * (1 + std::abs(wanted)));
  };
  std::vector<Solo> solos(sweep.recipes.begin(), sweep.recipes.end());
  for (size_t trial = 0; trial < solos.size(); ++trial) {
    ASSERT_TRUE(near(sweep.weights(trial), solos[trial].weights(), 0)) << "trial " << trial << " at the start";
  }

  for (int64_t step = 0; step < steps; ++step) {
    const Batch batch = batch_at(step, dtype);
    std::vector<double> losses;
    for (size_t trial = 0; trial < solos.size(); ++trial) {
      Array& array = sweep.array(trial);
      if (dtype == at::kFloat) array.set_weights(sweep.slot(trial), solos[trial].weights());
      const Solo::Step alone = solos[trial].step(batch);
      losses.push_back(alone.loss);
      ASSERT_TRUE(near(array.gradients(sweep.slot(trial), moved_to(sweep.device, batch)), alone.gradients, tolerance))
          << "gradients of trial " << trial << " at step " << step;
    }
    sweep.train_step(batch);

    const Batch validation = batch_of(kRows, 99, dtype);
    for (const ArrayPlan& plan : sweep.plans) {
      Array& array = sweep.array(plan.members[0]);
      const std::vector<double> train_loss = array.take_train_loss();
      const std::vector<std::vector<double>> metrics = array.evaluate(std::array{moved_to(sweep.device, validation)});
      for (const size_t trial : plan.members) {
        SCOPED_TRACE(c10::str("trial ", trial, " at step ", step));
        expect_close(train_loss[sweep.slot(trial)], losses[trial]);
        const std::vector<double> wanted = solos[trial].evaluate(validation);
        ASSERT_EQ(metrics[sweep.slot(trial)].size(), wanted.size());
        for (size_t i = 0; i < wanted.size(); ++i) expect_close(metrics[sweep.slot(trial)][i], wanted[i]);
        ASSERT_TRUE(near(sweep.weights(trial), solos[trial].weights(), tolerance));
      }
    }
  }
}

}  // namespace hfta::fused::test
