#include "tuner/task/own_task.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <set>
#include <stdexcept>

#include "fused/core/divide_up.h"
#include "fused/core/errors.h"
#include "search/plan.h"
#include "tuner/base/error.h"
#include "tuner/sweep/trial_settings.h"
#include "tuner/task/fingerprint.h"

namespace hfta::tuner {

bool has_task_metrics(const Sweep& sweep) {
  const std::string& objective = sweep.metric.name;
  if (sweep.own_model->has_step) return false;
  return !sweep.own_model->has_loss ||
         (objective != "train_loss" && objective != "val_loss" && !sweep.own_model->measures(objective));
}

ModelRequest model_request(const Sweep& sweep, const search::Params& params, const TaskShape& shape) {
  const OwnModel& model = *sweep.own_model;
  return {.arguments = own_arguments(sweep, params),
          .shape = shape,
          .with_task_metrics = has_task_metrics(sweep),
          .measures_in_step = model.scoring == OwnModel::Scoring::kInStep,
          .fixed_rows = model.has_fixed_rows ? trial_settings(sweep, params).batch_size : 0};
}

OptimizerRequest optimizer_request(ModelRequest model, const TrialSettings& trial, int64_t steps_per_epoch) {
  return {std::move(model), trial.epochs, fused::divide_up(steps_per_epoch, trial.accumulate), trial.clip_norm};
}

search::Params loader_arguments(const Sweep& sweep, const search::Params& params) {
  if (!sweep.own_model || !sweep.own_model->code->loader_arguments) return {};
  search::Params arguments = own_arguments(sweep, params);
  const std::vector<std::string> names = sweep.own_model->code->loader_arguments(arguments);
  std::erase_if(arguments, [&](const auto& one) { return std::ranges::count(names, one.first) == 0; });
  return arguments;
}

namespace {

using search::Trial;

// Runs one pass, from which the code learns what state a pass changes; it may build differently afterwards. Throws if
// the pass fails, or if no checkpoint could hold that state.
void warm_up(const ModelProbe& probe, const Trial& trial, const Batch& batch) {
  const fused::Task task = probe.task(trial);
  // Move the weights as training would, or a moving average of them would seem never to change.
  for (const auto& [name, tensor] : task.weights) {
    if (tensor.requires_grad()) tensor.detach().mul_(0.99);
  }
  (void)fused::outline(task, batch);
  task.save_state();
}

std::vector<std::string> metrics_of(const ModelProbe& probe, const Trial& trial, const Fold& fold) {
  std::vector<std::string> names = probe.sweep.own_model->metrics;
  if (!probe.sweep.own_model->has_step) return names;
  fused::with_generator(c10::kCPU, probe.seed(trial), [&] {
    names = probe.code.find_metrics(probe.request(trial, false), example_batch(fold.validation, probe.rows, 0));
  });
  return names;
}

void check_objective(const Sweep& sweep) {
  const OwnModel& model = *sweep.own_model;
  const std::string& wanted = sweep.metric.name;
  if (!model.has_step || !model.measures(wanted)) return;
  std::string names = "train_loss, val_loss";
  for (const std::string& name : model.metrics) {
    if ("val_" + name == wanted) return;
    names += ", val_" + name;
  }
  fail(sweep.places.at("metric"), fmt::format("validation gives no {}.", wanted),
       fmt::format("Rank by one of {}, or let the step give it.", names));
}

OwnModel::Scoring scoring_of(const ModelProbe& probe, const Trial& trial, const Fold& fold) {
  using enum OwnModel::Scoring;
  if (!probe.code.score) return kInBatches;
  const bool has_step = probe.sweep.own_model->has_step;
  const bool has_metrics = !has_step && !probe.sweep.own_model->metrics.empty();
  const bool has_loader = fold.validation.load || fold.test.load;
  if (has_step && fold.validation.load) return kInBatches;
  const auto fits = [](const Rows& rows) { return rows.size() <= usual_scoring_rows(rows); };
  if (!has_metrics && !has_loader && fits(fold.validation) && fits(fold.test)) return kInStep;
  OwnModel::Scoring scoring = kInBatches;
  // A step's numbers may look like means by chance on very few rows.
  const int64_t rows = probe.rows + (has_step ? 60 : 0);
  fused::with_generator(c10::kCPU, probe.seed(trial), [&] {
    scoring = probe.code.find_scoring(
        probe.request(trial, false), example_batch(fold.validation, rows, 0),
        example_batch(fold.validation, rows - 2, 1),
        has_loader ? std::numeric_limits<int32_t>::max() : std::max(fold.validation.size(), fold.test.size()));
  });
  if (has_loader && scoring != kInBatches) {
    throw std::invalid_argument(
        "its score is no sum over batches, so it needs all the rows at once. Pass a Dataset or tensors for validation "
        "and test, and not a DataLoader");
  }
  return scoring == kAtOnce && !has_metrics ? kInStep : scoring;
}

}  // namespace

void inspect_model(Sweep& sweep, const Dataset& dataset) {
  OwnModel& model = *sweep.own_model;
  const Fold fold = dataset.fold(0);
  const std::vector<Trial> trials = search::typical_trials(sweep.search, kTrialsToTry);
  std::string first_failure;
  // Some code needs more than a few rows, and some just those of a batch.
  for (const auto& [has_many_rows, has_fixed_rows] : {std::pair(false, false), {true, false}, {false, true}}) {
    model.has_fixed_rows = has_fixed_rows;
    for (auto trial = trials.begin(); trial != trials.end(); ++trial) {
      const int64_t batch_size = std::min(trial_settings(sweep, trial->params).batch_size, fold.train.size());
      const ModelProbe probe{*model.code, sweep, dataset.shape(), kRowsToTry + (has_many_rows ? batch_size : 0)};
      Fingerprint made;
      try {
        const Batch batch = example_batch(fold.train, probe.rows, 0);
        model.metrics = metrics_of(probe, *trial, fold);
        warm_up(probe, *trial, batch);
        const fused::Outline first = fused::outline(probe.task(*trial), batch);
        model.scoring = scoring_of(probe, *trial, fold);
        made = fingerprint_of(probe, {trial, trials.end()}, first, fold.train);
        made.has_all_trials &= std::ssize(trials) < kTrialsToTry || made.trials.size() == 1;
      } catch (const std::exception& error) {
        if (first_failure.empty())
          first_failure = fmt::format("{}: {}", to_json(trial->params), fused::message_of(error));
        continue;
      }
      made.add_loaders(sweep, fold);
      model.fingerprint = made.text();
      return check_objective(sweep);
    }
  }
  throw InputError(fmt::format("{} fails in every trial that was tried, so nothing was stored.\nWith {}", model.name,
                               first_failure));
}

std::vector<std::string> idle_parameter_warnings(const Sweep& sweep, const Dataset& dataset) {
  constexpr int64_t kMostTries = 8;  // A parameter may matter only beside some values of the others.
  const OwnModel& model = *sweep.own_model;
  const Fingerprint fingerprint = Fingerprint::parse(model.fingerprint);
  if (fingerprint.may_branch) return {};
  const ModelProbe probe{*model.code, sweep, dataset.shape(), fingerprint.rows};
  const Rows rows = dataset.fold(0).train;
  std::vector<Trial> trials = search::typical_trials(sweep.search, kTrialsToTry);
  std::vector<std::string> warnings;
  for (const search::Parameter& parameter : sweep.search.space) {
    if (!is_own_parameter(model, parameter.name)) continue;
    std::set<search::Value> values;
    for (const Trial& trial : trials) {
      if (trial.params.contains(parameter.name)) values.insert(trial.params.at(parameter.name));
    }
    if (values.size() < 2) continue;
    if (values.size() > kMostTries) values = {*values.begin(), *values.rbegin()};
    int64_t tries = 0;
    const auto matters_in = [&](Trial trial) {
      if (!trial.params.contains(parameter.name) || !fingerprint.trials.contains(trial.number) || tries == kMostTries) {
        return false;
      }
      ++tries;
      const search::Params usual = trial.params;
      return std::ranges::any_of(values, [&](const search::Value& value) {
        trial.params[parameter.name] = value;
        return trial.params != usual && (loader_arguments(sweep, trial.params) != loader_arguments(sweep, usual) ||
                                         !fingerprint.matches_trial(probe, trial, rows));
      });
    };
    if (std::ranges::any_of(trials, matters_in) || tries == 0) continue;
    warnings.push_back(fmt::format("{}: {} makes no difference to what {} does, as far as was tried. Is it used?",
                                   sweep.places.at("parameters." + parameter.name), parameter.name, model.name));
  }
  return warnings;
}

bool inspect_in_worker(const Sweep& stored, Sweep& sweep, const Dataset& dataset) {
  OwnModel& model = *sweep.own_model;
  model.has_fixed_rows = stored.own_model->has_fixed_rows;
  const Fingerprint fingerprint = Fingerprint::parse(stored.own_model->fingerprint);
  const ModelProbe probe{*model.code, sweep, dataset.shape(), fingerprint.rows};
  const Fold fold = dataset.fold(0);
  for (const Trial& trial : search::typical_trials(sweep.search, kTrialsToTry)) {
    if (!fingerprint.trials.contains(trial.number)) continue;
    model.metrics = metrics_of(probe, trial, fold);
    warm_up(probe, trial, example_batch(fold.train, probe.rows, 0));
    if (!fingerprint.matches_trial(probe, trial, fold.train)) return false;
    model.scoring = scoring_of(probe, trial, fold);
    // A worker imports the calling script without running its main part, so its source may hash differently.
    return stored.own_model->file.empty() || fingerprint.matches_source(probe);
  }
  return false;
}

}  // namespace hfta::tuner
