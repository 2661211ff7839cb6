#include "tuner/study/outcome.h"

#include <fmt/ranges.h>

#include "fused/core/random.h"
#include "search/scheduler.h"
#include "storage/scores.h"
#include "tuner/base/text_table.h"
#include "tuner/coordinate/progress.h"
#include "tuner/report/analysis.h"
#include "tuner/report/formats.h"
#include "tuner/report/text.h"
#include "tuner/study/refit.h"
#include "tuner/sweep/trial_settings.h"
#include "tuner/task/baseline.h"

namespace hfta::tuner {

const search::Trial* Outcome::winner() const {
  const std::optional<int64_t> number = storage::winner(results);
  return number ? &results.trials[*number] : nullptr;
}

const search::Trial* Outcome::leader() const { return leading_trial(results); }
bool Outcome::has_weights(const search::Trial& trial) const {
  return !results.runs[trial.number][0].checkpoint.empty();
}
bool Outcome::reached_target() const { return search::reached_target(sweep.search, results.trials); }
std::vector<std::string> Outcome::edge_notes() const { return edge_warnings(sweep, winner()->params); }
std::string Outcome::table() const { return leaderboard_text(results); }

std::string Outcome::json() const {
  const Leaderboard leaderboard(results);
  return leaderboard_json(leaderboard, select(leaderboard, {}));
}

std::string Outcome::baseline_line() const {
  const Leaderboard leaderboard(results);
  const Baseline baseline = trivial_baseline(sweep, dataset).value_or(Baseline());
  std::vector<std::string> names = {leaderboard.sweep().objective.metric};
  for (const auto& [name, value] : leaderboard.winner()->summary.test) names.push_back(name);
  std::vector<std::string> scores;
  for (const std::string& name : names) {
    if (baseline.metrics.contains(name)) scores.push_back(name + " " + metric_text(baseline.metrics.at(name)));
  }
  if (scores.empty()) return "";
  return fmt::format("Baseline, which always gives {}: {}\n", baseline.description, fmt::join(scores, ", "));
}

std::string Outcome::baseline_warning() const {
  constexpr double kLeastGain = 0.01;
  const Baseline baseline = trivial_baseline(sweep, dataset).value_or(Baseline());
  const storage::Objective& objective = results.sweep.objective;
  if (!baseline.metrics.contains(objective.metric)) return "";
  storage::Summary summary = storage::summarize(results.runs[winner()->number], objective);
  summary.metrics.merge(summary.test);
  for (const std::string& name : {objective.metric, "test_" + objective.metric.substr(std::strlen("val_"))}) {
    if (!summary.metrics.contains(name) || !baseline.metrics.contains(name)) continue;
    // What is maximized is at most 1.
    const auto error = [&](double value) { return objective.goal == search::Goal::kMaximize ? 1 - value : value; };
    const double value = summary.metrics.at(name), trivial = baseline.metrics.at(name);
    if (!(error(value) >= (1 - kLeastGain) * error(trivial))) continue;
    return fmt::format(
        "the winner is no better than always giving {}: its {} is {}, and that gets {}. The inputs may "
        "say too little of the target.",
        baseline.description, name, metric_text(value), metric_text(trivial));
  }
  return "";
}

void Outcome::rebuild(const search::Trial& trial, const Build& build) const {
  const Snapshot snapshot = read_snapshot(checkpoint_folder / results.runs[trial.number][0].checkpoint);
  Weights weights;
  for (const auto& [name, tensor] : snapshot.weights) weights[name] = tensor;
  build_with(trial, weights, build);
}

void Outcome::refit(const search::Trial& trial, const Build& build) const {
  const int64_t epochs = refit_epochs(trial, storage::summarize(results.runs[trial.number], results.sweep.objective));
  build_with(trial, tuner::refit(sweep, trial.params, epochs, dataset).tensors, build);
}

void Outcome::build_with(const search::Trial& trial, const Weights& weights, const Build& build) const {
  fused::with_generator(c10::kCPU, trial_settings(sweep, trial.params).seed,
                        [&] { build(model_request(sweep, trial.params, dataset.shape()), weights); });
}

}  // namespace hfta::tuner
