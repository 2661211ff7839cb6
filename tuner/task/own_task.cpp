#include "tuner/task/own_task.h"

#include <fmt/format.h>

#include <algorithm>

#include "fused/core/errors.h"
#include "search/plan.h"
#include "tuner/base/error.h"
#include "tuner/sweep/trial_settings.h"
#include "tuner/task/fingerprint.h"

namespace hfta::tuner {

bool has_task_metrics(const Sweep& sweep) {
  const std::string& objective = sweep.metric.name;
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

OwnModel::Scoring scoring_of(const ModelProbe& probe, const Trial& trial, const Fold& fold) {
  using enum OwnModel::Scoring;
  if (!probe.code.score) return kInBatches;
  const bool has_metrics = !probe.sweep.own_model->metrics.empty();
  const auto fits = [](const Rows& rows) { return rows.size() <= usual_scoring_rows(rows); };
  if (!has_metrics && fits(fold.validation) && fits(fold.test)) return kInStep;
  OwnModel::Scoring scoring = kInBatches;
  fused::with_generator(c10::kCPU, probe.seed(trial), [&] {
    scoring = probe.code.find_scoring(probe.request(trial, false), example_batch(fold.validation, probe.rows, 0),
                                      example_batch(fold.validation, probe.rows - 2, 1),
                                      std::max(fold.validation.size(), fold.test.size()));
  });
  return scoring == kAtOnce && !has_metrics ? kInStep : scoring;
}

}  // namespace

void inspect_model(Sweep& sweep, const Dataset& dataset) {
  OwnModel& model = *sweep.own_model;
  const Fold fold = dataset.fold(0);
  const std::vector<Trial> trials = search::typical_trials(sweep.search, kTrialsToTry);
  std::string first_failure;
  // Some code needs more than a few rows, and some just those of a batch.
  for (const auto [has_many_rows, has_fixed_rows] : {std::pair(false, false), {true, false}, {false, true}}) {
    model.has_fixed_rows = has_fixed_rows;
    for (auto trial = trials.begin(); trial != trials.end(); ++trial) {
      const int64_t batch_size = std::min(trial_settings(sweep, trial->params).batch_size, fold.train.size());
      const ModelProbe probe{*model.code, sweep, dataset.shape(), kRowsToTry + (has_many_rows ? batch_size : 0)};
      try {
        const Batch batch = example_batch(fold.train, probe.rows, 0);
        warm_up(probe, *trial, batch);
        const fused::Outline first = fused::outline(probe.task(*trial), batch);
        model.scoring = scoring_of(probe, *trial, fold);
        Fingerprint made = fingerprint_of(probe, {trial, trials.end()}, first, fold.train);
        made.has_all_trials &= std::ssize(trials) < kTrialsToTry || made.trials.size() == 1;
        model.fingerprint = made.text();
        return;
      } catch (const std::exception& error) {
        if (!first_failure.empty()) continue;
        first_failure = fmt::format("{}: {}", to_json(trial->params), fused::message_of(error));
      }
    }
  }
  throw InputError(fmt::format("{} fails in every trial that was tried, so nothing was stored.\nWith {}", model.name,
                               first_failure));
}

bool inspect_in_worker(const Sweep& stored, Sweep& sweep, const Dataset& dataset) {
  OwnModel& model = *sweep.own_model;
  model.has_fixed_rows = stored.own_model->has_fixed_rows;
  const Fingerprint fingerprint = Fingerprint::parse(stored.own_model->fingerprint);
  const ModelProbe probe{*model.code, sweep, dataset.shape(), fingerprint.rows};
  const Fold fold = dataset.fold(0);
  for (const Trial& trial : search::typical_trials(sweep.search, kTrialsToTry)) {
    if (!fingerprint.trials.contains(trial.number)) continue;
    warm_up(probe, trial, example_batch(fold.train, probe.rows, 0));
    if (!fingerprint.matches_trial(probe, trial, fold.train)) return false;
    model.scoring = scoring_of(probe, trial, fold);
    // A worker imports the calling script without running its main part, so its source may hash differently.
    return stored.own_model->file.empty() || fingerprint.matches_source(probe);
  }
  return false;
}

}  // namespace hfta::tuner
