#include "tuner/task/tasks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <stdexcept>

#include "search/plan.h"
#include "tuner/base/error.h"
#include "tuner/sweep/metrics.h"
#include "tuner/sweep/yaml/node.h"
#include "tuner/task/optimizers.h"
#include "tuner/task/own_task.h"

namespace hfta::tuner {
namespace {

// The sweep reader lets no other names reach this table.
const std::map<std::string, fused::Precision> kPrecisions = {{"fp32", fused::Precision::kFp32},
                                                             {"tf32", fused::Precision::kTf32},
                                                             {"bf16", fused::Precision::kBf16},
                                                             {"fp16", fused::Precision::kFp16}};

std::vector<std::string> task_metric_names(TaskKind kind) {
  if (kind == TaskKind::kClassification) return {"accuracy"};
  if (kind == TaskKind::kGeneration) return {"energy_distance"};
  return {"rmse", "mae"};
}

// From an evaluation's outputs. Only a model of the user's may have a loss other than the squared error.
std::vector<double> task_metrics(TaskKind kind, bool is_own, std::span<const double> outputs, double target_scale) {
  const double loss = outputs.front(), last = outputs.back();
  // Outputs that are NaN name no class, though one of them is always picked.
  if (kind == TaskKind::kClassification) return {std::isnan(loss) ? loss : last};
  if (kind == TaskKind::kGeneration) return {last};
  return {std::sqrt(is_own ? outputs.last(2)[0] : loss) * target_scale, last * target_scale};
}

}  // namespace

fused::Recipe make_recipe(const Sweep& sweep, const search::Params& params, int64_t repeat, TaskShape shape,
                          int64_t steps_per_epoch) {
  shape.needs_outputs |= !output_metrics(sweep, shape.kind).empty();
  TrialSettings trial = trial_settings(sweep, params);
  trial.seed += repeat;
  fused::Recipe recipe{.build = [trial, shape] { return build_task(trial, shape); },
                       .key = fmt::format("{} {} {} {} {} {}", trial.model, to_json(model_sizes(trial)),
                                          to_json(layers_node(trial.layers)), trial.label_smoothing, trial.precision,
                                          shape.encoding ? shape.encoding->hash : 0),
                       .seed = trial.seed,
                       .precision = kPrecisions.at(trial.precision)};
  add_optimizers(recipe, sweep, trial, shape.kind, steps_per_epoch);
  if (!sweep.own_model) return recipe;

  const OwnModel& model = *sweep.own_model;
  const ModelRequest request = model_request(sweep, params, shape);
  recipe.build = [code = model.code, request] { return code->build(request); };
  search::Params of_step = request.arguments;
  for (const std::string& name : model.beside_step) of_step.erase(name);
  // With the seed, since the code may keep a number that it drew.
  recipe.key = fmt::format("{} {} {}", to_json(of_step), request.fixed_rows, trial.seed);
  if (model.has_optimizer) {
    recipe.own_optimizer =
        std::bind_front(model.code->make_optimizer, optimizer_request(request, trial, steps_per_epoch));
  }
  return recipe;
}

void check_models(const Sweep& sweep, const TaskShape& shape) {
  if (sweep.own_model && sweep.own_model->has_loss && !shape.class_weights.empty()) {
    throw InputError(
        sweep.data->at() +
        "`class_weights` cannot reach a loss of your own.\nRemove it, and weigh the classes in that loss.");
  }
  if (sweep.own_model) return;
  constexpr int64_t kSampledTrials = 64;
  std::map<std::string, std::string> faults = {
      {"mlp", ""}};  // Empty for a model that can be built, as an MLP always can.
  for (const search::Trial& trial : search::typical_trials(sweep.search, kSampledTrials)) {
    const TrialSettings settings = trial_settings(sweep, trial.params);
    if (shape.kind == TaskKind::kGeneration && needs_one_optimizer(settings)) {
      throw InputError(sweep.places.at("") +
                       ": a GAN has two optimizers, so it cannot have `accumulate`, `ema`, "
                       "`decay_biases: false` or `schedule: plateau`.\nRemove that.");
    }
    if (faults.contains(settings.model) && faults.at(settings.model).empty()) continue;
    std::string& fault = faults[settings.model] = "";
    try {
      (void)build_task(settings, shape);
    } catch (const std::invalid_argument& error) {
      fault = error.what();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a lack of memory fails only that trial.
    }
  }
  for (const auto& [model, fault] : faults) {
    if (fault.empty()) continue;
    throw InputError(
        fmt::format("{}: the model {} cannot be built for this data: {}.\nChange its sizes, or choose another model.",
                    sweep.places.at(model == "layers" ? "layers" : ""), model, fault));
  }
}

std::vector<std::string> metric_names(const Sweep& sweep, TaskKind kind) {
  std::vector<std::string> names = {"train_loss", "val_loss"};
  const auto add = [&](const std::string& name) {
    if (std::ranges::count(names, "val_" + name) == 0) names.push_back("val_" + name);
  };
  if (!sweep.own_model || has_task_metrics(sweep)) std::ranges::for_each(task_metric_names(kind), add);
  if (sweep.own_model) std::ranges::for_each(sweep.own_model->metrics, add);
  std::ranges::copy(output_metrics(sweep, kind), std::back_inserter(names));
  return names;
}

storage::Metrics name_metrics(const Sweep& sweep, TaskKind kind, const std::string& prefix,
                              std::span<const double> outputs, double target_scale) {
  storage::Metrics metrics = {{prefix + "loss", outputs[0]}};
  const auto add = [&](const std::vector<std::string>& names, std::span<const double> values) {
    for (size_t i = 0; i < names.size(); ++i) metrics[prefix + names[i]] = values[i];
  };
  if (!sweep.own_model || has_task_metrics(sweep)) {
    add(task_metric_names(kind), task_metrics(kind, sweep.own_model.has_value(), outputs, target_scale));
  }
  if (sweep.own_model) add(sweep.own_model->metrics, outputs.subspan(1));
  return metrics;
}

}  // namespace hfta::tuner
