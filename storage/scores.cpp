#include "storage/scores.h"

#include <algorithm>
#include <cmath>
#include <limits>

namespace hfta::storage {
namespace {

using search::State;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

search::Score score_at(const Run& run, const Objective& objective, int64_t epoch) {
  if (run.state == State::kDiverged && epoch == run.epochs()) return {.value = kNan, .loss = kNan};
  return {.value = run.curves.at(objective.metric).at(epoch - 1), .loss = run.curves.at(kTieBreaker).at(epoch - 1)};
}

int64_t finished_epochs(std::span<const Run> runs) {
  int64_t longest = 0;
  int64_t slowest = std::numeric_limits<int64_t>::max();
  for (const Run& run : runs) {
    longest = std::max(longest, run.epochs());
    if (run.state != State::kComplete || run.epochs() == 0) slowest = std::min(slowest, run.epochs());
  }
  return std::min(longest, slowest);
}

// The epoch that scores a run once its trial has finished `epoch` epochs, given the answer for the epoch before.
int64_t next_scored_epoch(const Run& run, const Objective& objective, int64_t epoch, int64_t before) {
  if (epoch > run.epochs()) return before;
  const bool diverged = run.state == State::kDiverged && epoch == run.epochs();
  return !objective.best_epoch || epoch == 1 || diverged || is_better_epoch(run, objective, epoch, before) ? epoch
                                                                                                           : before;
}

template <class Function>
double mean(size_t count, const Function& term) {
  double sum = term(0);
  for (size_t i = 1; i < count; ++i) sum += term(i);
  return sum / static_cast<double>(count);
}

}  // namespace

bool is_better_epoch(const Run& run, const Objective& objective, int64_t a, int64_t b) {
  const search::Score first = score_at(run, objective, a);
  const search::Score second = score_at(run, objective, b);
  if (std::isnan(first.value) || std::isnan(second.value)) return !std::isnan(first.value);
  if (first.value == second.value) return first.loss < second.loss;
  return (first.value > second.value) == (objective.goal == search::Goal::kMaximize);
}

std::vector<search::Score> scores(std::span<const Run> runs, const Objective& objective) {
  std::vector<search::Score> result(finished_epochs(runs));
  std::vector<int64_t> scored(runs.size());
  for (int64_t epoch = 1; epoch <= std::ssize(result); ++epoch) {
    for (size_t i = 0; i < runs.size(); ++i) scored[i] = next_scored_epoch(runs[i], objective, epoch, scored[i]);
    result[epoch - 1] = {
        .value = mean(runs.size(), [&](size_t i) { return score_at(runs[i], objective, scored[i]).value; }),
        .loss = mean(runs.size(), [&](size_t i) { return score_at(runs[i], objective, scored[i]).loss; })};
  }
  return result;
}

Metrics metrics_at(std::span<const Run> runs, int64_t epoch) {
  Metrics means;
  for (const Run& run : runs) {
    for (const auto& [name, curve] : run.curves) {
      means[name] += curve.at(std::min(epoch, run.epochs()) - 1) / static_cast<double>(runs.size());
    }
  }
  return means;
}

Summary summarize(std::span<const Run> runs, const Objective& objective) {
  Summary summary{.epochs = finished_epochs(runs)};
  const auto failed = std::ranges::find(runs, State::kFail, &Run::state);
  if (failed != runs.end()) summary.failure = failed->failure;
  if (summary.epochs == 0) return summary;

  for (const Run& run : runs) {
    int64_t& scored = summary.scored_epochs.emplace_back(0);
    for (int64_t epoch = 1; epoch <= summary.epochs; ++epoch) scored = next_scored_epoch(run, objective, epoch, scored);
  }
  const auto value = [&](size_t i) { return score_at(runs[i], objective, summary.scored_epochs[i]).value; };
  summary.value = mean(runs.size(), value);
  if (runs.size() > 1) {
    const auto count = static_cast<double>(runs.size());
    const double variance = mean(runs.size(), [&](size_t i) { return std::pow(value(i) - *summary.value, 2); });
    summary.spread = std::sqrt(variance * count / (count - 1));
  }
  for (const auto& metric : runs.front().curves) {
    summary.metrics[metric.first] =
        mean(runs.size(), [&](size_t i) { return runs[i].curves.at(metric.first).at(summary.scored_epochs[i] - 1); });
  }
  if (std::ranges::none_of(runs, [](const Run& run) { return run.test.empty(); })) {
    for (const auto& metric : runs.front().test) {
      summary.test[metric.first] = mean(runs.size(), [&](size_t i) { return runs[i].test.at(metric.first); });
    }
  }
  return summary;
}

std::optional<int64_t> winner(const Results& results) {
  if (results.trials.empty()) return std::nullopt;
  const search::Trial& first = results.trials[search::rank(results.trials, results.sweep.objective.goal).front()];
  const bool any_live = std::ranges::any_of(results.trials, search::is_live, &search::Trial::state);
  if (!search::has_result(first) || (first.state == State::kPruned && any_live)) return std::nullopt;
  return first.number;
}

}  // namespace hfta::storage
