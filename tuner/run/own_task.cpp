#include "tuner/run/own_task.h"

#include <fmt/format.h>

#include "fused/errors.h"
#include "fused/graph/outline.h"
#include "fused/random.h"
#include "fused/run/shared.h"
#include "search/plan.h"
#include "tuner/data/batches.h"
#include "tuner/input/error.h"
#include "tuner/model.h"
#include "tuner/run/objectives.h"
#include "tuner/sweep/json.h"
#include "tuner/sweep/metrics.h"
#include "tuner/sweep/trial_settings.h"

namespace hfta::tuner {
namespace {

// Stored fingerprints depend on these two.
constexpr int64_t kTrialsToTry = 64;
constexpr int64_t kRowsToTry = 6;

Batch rows_to_try(const Dataset& dataset) { return example_batch(dataset.fold(0).train, kRowsToTry, 0); }

// The trial's number, and a hash of what the code does in it.
std::string try_trial(const ModelCode& code, const Sweep& sweep, const search::Trial& trial, TaskShape shape,
                      const Batch& batch) {
  // Class weights are the data's, and its settings are compared apart.
  shape.class_weights.clear();
  shape.needs_outputs = !output_metrics(sweep, shape.kind).empty();
  fused::Task task;
  fused::with_generator(c10::kCPU, trial_settings(sweep, trial.params).seed,
                        [&] { task = code.build(model_request(sweep, trial.params, shape)); });
  fused::move_shared(task.shared, c10::kCPU);
  return fmt::format("{}:{:016x}", trial.number, search::derive(0, fused::outline(task, batch)));
}

bool does_as_stored(const Sweep& stored, const Sweep& wanted, const TaskShape& shape, const Batch& batch) {
  const std::string& fingerprint = stored.own_model->fingerprint;
  for (const search::Trial& trial : search::typical_trials(stored.search, kTrialsToTry)) {
    if (!fingerprint.starts_with(fmt::format("{}:", trial.number))) continue;
    try {
      return try_trial(*wanted.own_model->code, stored, trial, shape, batch) == fingerprint;
    } catch (const std::exception&) {
      return false;
    }
  }
  return true;
}

}  // namespace

OwnModel own_model_of(const Model& model) {
  static constexpr const char* kSmoothing = "label_smoothing";
  const auto build = [model](const ModelRequest& request) {
    ModelSettings settings{model.defaults, request.shape.row, request.shape.outputs};
    for (auto& [name, value] : settings.parameters) {
      if (request.arguments.contains(name)) value = request.arguments.at(name);
    }
    TrialSettings trial;
    if (request.arguments.contains(kSmoothing))
      trial.label_smoothing = std::get<double>(request.arguments.at(kSmoothing));
    return supervised_task(model.build(settings), trial, request.shape);
  };
  using Type = OwnModel::Type;
  OwnModel own{.name = model.name,
               .arguments = {{kSmoothing, Type::kReal}},
               .code = std::make_shared<const ModelCode>(ModelCode{build})};
  for (const auto& [name, value] : model.defaults) {
    const bool is_whole = std::holds_alternative<int64_t>(value);
    own.arguments[name] = is_whole ? Type::kInteger : std::holds_alternative<double>(value) ? Type::kReal : Type::kAny;
  }
  return own;
}

bool has_task_metrics(const Sweep& sweep) {
  const std::string& objective = sweep.metric.name;
  return !sweep.own_model->has_loss ||
         (objective != "train_loss" && objective != "val_loss" && !sweep.own_model->measures(objective));
}

ModelRequest model_request(const Sweep& sweep, const search::Params& params, const TaskShape& shape) {
  return {own_arguments(*sweep.own_model, params), shape, has_task_metrics(sweep)};
}

std::string fingerprint_model(const Sweep& sweep, const Dataset& dataset) {
  const Batch batch = rows_to_try(dataset);
  std::string first_failure;
  for (const search::Trial& trial : search::typical_trials(sweep.search, kTrialsToTry)) {
    try {
      const auto attempt = [&] { return try_trial(*sweep.own_model->code, sweep, trial, dataset.shape(), batch); };
      const std::string fingerprint = attempt();
      return attempt() == fingerprint ? fingerprint : "";
    } catch (const std::exception& error) {
      if (first_failure.empty()) first_failure = fmt::format("{}: {}", to_json(trial.params), fused::message_of(error));
    }
  }
  throw InputError(fmt::format("{} fails in every trial that was tried, so nothing was stored.\nWith {}",
                               sweep.own_model->name, first_failure));
}

bool is_same_model(const Sweep& stored, const Sweep& wanted, const Dataset& dataset) {
  return does_as_stored(stored, wanted, dataset.shape(), rows_to_try(dataset));
}

bool is_same_model(const Sweep& stored, const Sweep& wanted, const TaskShape& shape) {
  return does_as_stored(stored, wanted, shape, blank_batch(shape, kRowsToTry));
}

}  // namespace hfta::tuner
