#include "tuner/study/conclusion.h"

#include <ATen/ops/cat.h>
#include <fmt/format.h>

#include <algorithm>

#include "tuner/base/console.h"
#include "tuner/data/core/shuffle.h"
#include "tuner/report/export.h"
#include "tuner/report/formats.h"
#include "tuner/report/json_values.h"
#include "tuner/study/refit.h"
#include "tuner/task/ensemble.h"
#include "tuner/task/prediction.h"

namespace hfta::tuner {
namespace {

// A trial that has its weights.
struct Contender {
  const Standing* standing = nullptr;
  std::vector<TrainedModel> runs;
  int64_t picks = 1;
};

// Predicts for the rows that were held out. The validation rows are those of each fold in turn.
class HeldOutRows {
 public:
  HeldOutRows(const Problem& problem, int64_t folds) : sweep_(problem.sweep()) {
    for (int64_t fold = 0; fold < folds; ++fold) folds_.push_back(&problem.fold({.fold = fold}));
  }

  [[nodiscard]] bool has_test() const { return folds_.front()->test.size() > 0; }

  [[nodiscard]] at::Tensor truth(bool of_test) const {
    std::vector<at::Tensor> parts;
    for (const Fold* fold : std::span(folds_).first(of_test ? 1 : folds_.size())) {
      const Json target = Json::parse(fold->preprocessing).at("target");
      const at::Tensor targets = (of_test ? fold->test : fold->validation).targets.cpu().to(at::kDouble).flatten();
      parts.push_back(targets.mul(target.value("scale", 1.0)).add(target.value("mean", 0.0)));
    }
    return at::cat(parts);
  }

  // The mean of the trial's runs that did not train on a row.
  [[nodiscard]] at::Tensor predictions(const Contender& trial, bool of_test) const {
    std::vector<at::Tensor> parts(of_test ? 1 : folds_.size());
    for (size_t run = 0; run < trial.runs.size(); ++run) {
      const size_t fold = run / sweep_.repeats;
      const Rows& rows = of_test ? folds_[fold]->test : folds_[fold]->validation;
      const at::Tensor some = predict(sweep_, trial.runs[run], rows.features);
      at::Tensor& sum = parts[of_test ? 0 : fold];
      sum = sum.defined() ? sum.add(some) : some;
    }
    return at::cat(parts).div(static_cast<double>(trial.runs.size()) / static_cast<double>(parts.size()));
  }

  [[nodiscard]] at::Tensor predictions(std::span<const Contender> trials, bool of_test) const {
    at::Tensor sum;
    int64_t picks = 0;
    for (const Contender& trial : trials) {
      const at::Tensor some = predictions(trial, of_test).mul(trial.picks);
      sum = sum.defined() ? sum.add(some) : some;
      picks += trial.picks;
    }
    return sum.div(picks);
  }

 private:
  const Sweep& sweep_;
  std::vector<const Fold*> folds_;
};

std::vector<Contender> best_with_weights(const Leaderboard& leaderboard, const Ledger& ledger, int64_t most) {
  std::vector<Contender> trials;
  for (const Standing& standing : leaderboard.standings) {
    if (std::ssize(trials) == most) break;
    const std::vector<storage::Run>& runs = ledger.results().runs[standing.trial->number];
    if (!search::has_result(*standing.trial) || search::is_live(standing.trial->state)) continue;
    if (std::ranges::count(runs, "", &storage::Run::checkpoint) > 0) continue;
    Contender& trial = trials.emplace_back(&standing);
    for (int64_t run = 0; run < std::ssize(runs); ++run)
      trial.runs.push_back(model_of_run(leaderboard, standing, run, ledger.folder()));
  }
  return trials;
}

// Keeps those that are picked, with the most picked first.
void pick_members(std::vector<Contender>& trials, const HeldOutRows& rows, int64_t size) {
  std::vector<at::Tensor> predictions;
  for (const Contender& trial : trials) predictions.push_back(rows.predictions(trial, /*of_test=*/false));
  for (size_t i = 0; const int64_t picks : pick_ensemble(predictions, rows.truth(/*of_test=*/false), size))
    trials[i++].picks = picks;
  std::erase_if(trials, [](const Contender& trial) { return trial.picks == 0; });
  std::ranges::stable_sort(trials, std::greater(), &Contender::picks);
}

// A confusion matrix, or a sample of the amounts beside their predictions. Null if there are too many classes to draw.
Json errors_json(const at::Tensor& predictions, const at::Tensor& truth, const std::vector<std::string>& classes) {
  constexpr size_t kMostClasses = 100, kMostPoints = 2000;
  if (classes.size() > kMostClasses || !predictions.isfinite().all().item<bool>()) return nullptr;
  const double* actual = truth.const_data_ptr<double>();
  if (!classes.empty()) {
    std::vector counts(classes.size(), std::vector<int64_t>(classes.size()));
    const at::Tensor guesses = predictions.argmax(1);
    for (int64_t row = 0; row < truth.numel(); ++row)
      ++counts[static_cast<size_t>(actual[row])][guesses.const_data_ptr<int64_t>()[row]];
    return {{"classes", classes}, {"counts", counts}};
  }
  std::vector<int64_t> rows = shuffled(truth.numel(), 0, "errors");
  rows.resize(std::min(rows.size(), kMostPoints));
  Json errors = {{"total", truth.numel()}};
  for (const int64_t row : rows) {
    errors["actual"].push_back(actual[row]);
    errors["predicted"].push_back(predictions.const_data_ptr<double>()[row]);
  }
  return errors;
}

// Replaces each trial's runs by one model on all the rows for each of its picks, with a seed of its own. A trial that
// cannot be trained so keeps its runs. Returns whether none did.
bool refit_members(std::vector<Contender>& trials, const Problem& problem, const Dataset& dataset,
                   const RunOptions& options) {
  std::vector<Refit> refits;
  for (const Contender& trial : trials) {
    const search::Params& params = trial.standing->trial->params;
    const int64_t scored = refit_epochs(*trial.standing->trial, trial.standing->summary);
    // On later rows the best epoch comes early. That suits rows of the far future, but leaves much of the present
    // unlearned, so half the models go on to the end.
    const int64_t longer = dataset.is_in_order() ? trial_settings(problem.sweep(), params).epochs : scored;
    for (int64_t pick = 0; pick < trial.picks; ++pick)
      refits.push_back({params, refits.size() % 2 == 0 ? scored : longer, std::ssize(refits)});
  }
  // This process has no claim to the workers' GPUs.
  const Machine machine = problem.machine().workers.count() > 0 ? Machine() : problem.machine();
  const std::vector<std::optional<TensorFile>> files = refit(problem.sweep(), refits, dataset, options, machine);
  bool are_all_refitted = true;
  for (size_t next = 0; Contender& trial : trials) {
    std::vector<TrainedModel> models;
    for (int64_t pick = 0; pick < trial.picks; ++pick, ++next) {
      if (files[next])
        models.push_back(refitted_model(problem.sweep(), trial.runs.front(), trial.standing->trial->number,
                                        refits[next].epochs, *files[next]));
    }
    if (models.empty()) {
      say(
          fmt::format("warning: trial {} diverged on all the rows, or its schedule needs validation rows. The ensemble "
                      "has it as it was scored.",
                      trial.standing->trial->number));
      are_all_refitted = false;
    } else {
      trial.runs = std::move(models);
    }
  }
  return are_all_refitted;
}

}  // namespace

void conclude_table(Problem& problem, const Dataset& dataset, const RunOptions& options, Ledger& ledger) {
  const Sweep& sweep = problem.sweep();
  const storage::Sweep& record = ledger.results().sweep;
  if (dataset.columns().empty() || sweep.own_model || record.conclusion != storage::Conclusion()) return;
  const Leaderboard leaderboard(ledger.results());
  if (leaderboard.winner() == nullptr) return;
  std::vector<Contender> trials;
  try {
    trials = best_with_weights(leaderboard, ledger, std::max<int64_t>(1, ensemble_candidates(sweep)));
  } catch (const CheckpointError& error) {
    if (sweep.ensemble) say(fmt::format("warning: {}\nSo there is no ensemble.", error.what()));
  }
  if (trials.empty()) return;

  const HeldOutRows rows(problem, dataset.folds());
  if (sweep.ensemble) pick_members(trials, rows, sweep.ensemble->size);
  const at::Tensor predictions = rows.predictions(trials, rows.has_test()), truth = rows.truth(rows.has_test());
  storage::Conclusion conclusion;
  if (Json errors = errors_json(predictions, truth, dataset.classes()); !errors.is_null()) {
    errors.update(
        {{"model", sweep.ensemble ? "ensemble" : "winner"}, {"rows", rows.has_test() ? "test" : "validation"}});
    conclusion.errors = dump(errors);
  }
  if (!sweep.ensemble) return ledger.set_conclusion(conclusion);

  Json ensemble = {
      {"validation", encode(score_predictions(rows.predictions(trials, false), rows.truth(false), "val_"))},
      {"test", encode(rows.has_test() ? score_predictions(predictions, truth, "test_") : storage::Metrics())}};
  ensemble["refitted"] = sweep.ensemble->refit && record.finished && refit_members(trials, problem, dataset, options);
  ModelSet set{sweep};
  for (const Contender& trial : trials) {
    const double share = static_cast<double>(trial.picks) / static_cast<double>(sweep.ensemble->size);
    ensemble["members"].push_back({{"trial", trial.standing->trial->number}, {"weight", share}});
    for (const TrainedModel& run : trial.runs)
      set.models.push_back({run.params, share / static_cast<double>(trial.runs.size()), run.file});
  }
  conclusion.ensemble = dump(ensemble);
  ledger.set_conclusion(conclusion, to_file(set));
}

}  // namespace hfta::tuner
