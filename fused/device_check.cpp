#include "fused/device_check.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/randn.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "fused/capture/capture.h"
#include "fused/capture/hook.h"
#include "fused/core/errors.h"

namespace hfta::fused {
namespace {

constexpr int64_t kCheckedSteps = 3;  // One call by call, one that is recorded, and one more replay.

// The steps are short and smooth, so that they do not amplify rounding. The bounds are wide, since a false alarm keeps
// a sweep from its GPU, and a faulty one is seldom nearly right. A lost step moves the weights by a third or more.
const OptimizerSettings kGentle{.kind = OptimizerKind::kAdam, .lr = 1e-5, .eps = 1e-3};
constexpr double kLossTolerance = 0.01;
constexpr double kMoveTolerance = 0.2;

struct Trace {
  std::vector<double> losses;     // Of each step, and of an evaluation after it.
  std::vector<at::Tensor> moves;  // Of each trained weight, over all the steps.
  double weights_norm = 0;
};

// Its evaluation gives only the loss.
Recipe recipe_to_check(Recipe recipe) {
  recipe = recipe.plain();
  std::ranges::fill(recipe.optimizers, kGentle);
  recipe.build = [build = recipe.build] {
    Task task = build();
    task.evaluate = [all = task.evaluate](const Batch& batch) { return std::vector{all(batch).at(0)}; };
    return task;
  };
  return recipe;
}

// On a GPU the trial has a neighbour that learns at another rate.
Trace trace_of(const Recipe& recipe, const Examples& examples, const FuserOptions& options) {
  Examples placed = examples;
  placed.make = [&](int64_t rows, int64_t variant) {
    Batch batch = examples.make(rows, variant);
    for (at::Tensor& tensor : batch) tensor = tensor.to(options.device);
    return batch;
  };
  Fuser fuser(options, placed);
  std::vector<Recipe> recipes = {recipe};
  const std::string backend = options.device.is_cpu() ? kUnfused : fuser.plan(recipes).front().backend;
  if (backend != kUnfused) {
    recipes.push_back(recipe);
    recipes.front().optimizers.front().lr *= 3;
  }
  Array array = fuser.make_array(recipes, backend);
  const int64_t slot = array.width() - 1;
  const std::vector<NamedTensor> start = array.weights(slot);

  Trace trace;
  for (int64_t step = 0; step < kCheckedSteps; ++step) {
    array.train_step(placed.make(examples.train_rows[0], step));
    trace.losses.push_back(array.take_train_loss()[slot]);
    trace.losses.push_back(array.evaluate(std::array{placed.make(examples.evaluate_rows[0], step)})[slot][0]);
  }
  const TrialState end = array.state(slot);
  for (size_t i = 0; i < start.size(); ++i) {
    if (std::ranges::count(end.training, "first_moment/" + start[i].name, &NamedTensor::name) == 0) continue;
    trace.moves.push_back(end.weights[i].tensor.sub(start[i].tensor));
    trace.weights_norm = std::hypot(trace.weights_norm, start[i].tensor.norm().item<double>());
  }
  return trace;
}

// `strictness` divides the bounds.
std::string difference_between(const Trace& got, const Trace& wanted, double strictness = 1) {
  for (size_t i = 0; i < wanted.losses.size(); ++i) {
    if (strictness * std::abs(got.losses[i] - wanted.losses[i]) <= kLossTolerance * std::abs(wanted.losses[i]) + 1e-3)
      continue;
    return fmt::format("the {} loss at step {} differs from the CPU's: {:.6g} against {:.6g}",
                       i % 2 == 0 ? "training" : "validation", i / 2 + 1, got.losses[i], wanted.losses[i]);
  }
  double error = 0, move = 0;
  for (size_t i = 0; i < wanted.moves.size(); ++i) {
    error = std::hypot(error, got.moves[i].sub(wanted.moves[i]).norm().item<double>());
    move = std::hypot(move, wanted.moves[i].norm().item<double>());
  }
  if (error <= kMoveTolerance / strictness * move + 1e-6 * wanted.weights_norm) return {};
  return fmt::format("the change of the weights differs from the CPU's by {:.0f}%", 100 * error / move);
}

// With its weights off by a few roundings.
Recipe nudged(Recipe recipe) {
  recipe.build = [build = recipe.build] {
    Task task = build();
    for (const auto& [name, tensor] : task.weights) {
      if (tensor.requires_grad()) tensor.detach().mul_(at::randn(tensor.sizes()).mul_(1e-6).add_(1));
    }
    return task;
  };
  return recipe;
}

// Whether any device should give nearly the same numbers. Deep batch norm on a few rows amplifies rounding too much.
bool is_repeatable(const Recipe& recipe, const Examples& examples, const Trace& on_cpu) {
  const Task task = build_task(recipe, c10::kCPU);
  const Batch batch = examples.make(examples.train_rows[0], 0);
  bool draws = false;
  task.around_pass(0, /*is_watched=*/false, [&] {
    const Hook hook(0, c10::kCPU, [&](const Call& call) {
      draws |= call.random_site >= 0 && !call.op.schema().name().starts_with("aten::dropout");
      return call.run();
    });
    task.set_mode(Mode::kTrain);
    for (const Phase& phase : task.phases) phase.run(batch);
    task.set_mode(Mode::kEvaluate);
    task.evaluate(batch);
  });
  return !draws && difference_between(trace_of(nudged(recipe), examples, {}), on_cpu, 20).empty();
}

// Nothing if the recipe cannot be compared.
std::optional<std::string> fault_with(const Recipe& given, const Examples& examples, const FuserOptions& options) {
  const Recipe recipe = recipe_to_check(given);
  Recipe exact = recipe;
  exact.precision = Precision::kFp32;
  Trace on_cpu;
  try {
    on_cpu = trace_of(exact, examples, {});
  } catch (const std::exception&) {
    return std::nullopt;
  }
  if (!std::ranges::all_of(on_cpu.losses, [](double loss) { return std::isfinite(loss); })) return std::nullopt;
  try {
    std::string difference = difference_between(trace_of(exact, examples, options), on_cpu);
    if (recipe.precision != exact.precision) trace_of(recipe, examples, options);  // Not every GPU has it.
    if (difference.empty() || is_repeatable(exact, examples, on_cpu)) return difference;
  } catch (const std::exception& error) {
    if (!is_out_of_memory(error)) return first_line_of(error);
  }
  return std::nullopt;
}

std::optional<std::string> fault_with_stand_in(const FuserOptions& options) {
  static constexpr int64_t kRows = 8, kInputs = 5;
  const auto build = [] {
    const at::Tensor weight = at::randn({kRows, kInputs}).set_requires_grad(true);
    const StepFunction loss = [weight](const Batch& batch) {
      return std::vector{at::cross_entropy_loss(at::linear(batch[0], weight), batch[1])};
    };
    return Task{
        .weights = {{"weight", weight}}, .phases = {{loss, {"weight"}}}, .evaluate = loss, .set_mode = [](Mode) {}};
  };
  const auto make = [](int64_t rows, int64_t variant) {
    return Batch{at::linspace(variant, 99, rows * kInputs).sin().view({rows, kInputs}),
                 at::linspace(0, rows - 1, rows, at::kLong)};
  };
  return fault_with({.build = build, .optimizers = {kGentle}}, {{kRows}, {kRows}, make}, options);
}

}  // namespace

std::string find_device_fault(std::span<const Recipe> recipes, const Examples& examples, const FuserOptions& options) {
  for (const Recipe& recipe : recipes) {
    if (const std::optional<std::string> fault = fault_with(recipe, examples, options)) return *fault;
  }
  return fault_with_stand_in(options).value_or("it has no room for even the smallest model");
}

}  // namespace hfta::fused
