#include "tuner/report/leaderboard.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "common/spelling.h"
#include "tuner/base/error.h"
#include "tuner/sweep/metrics.h"

namespace hfta::tuner {
namespace {

template <typename Map>
Cell look_up(const Map& map, const std::string& name) {
  const auto found = map.find(name);
  return found == map.end() ? Cell() : Cell(found->second);
}

Cell to_cell(std::optional<double> number) { return number ? Cell(*number) : Cell(); }

// Of a metric in the user's own code, only the name can tell.
bool higher_is_better(const std::string& metric) {
  const auto spec = std::ranges::find(kMetrics, metric, &MetricSpec::name);
  return spec != kMetrics.end() ? spec->goal == search::Goal::kMaximize : metric.ends_with("accuracy");
}

std::vector<Field> make_fields(const storage::Results& results) {
  const storage::Sweep& sweep = results.sweep;
  std::vector<Field> fields = {
      {"rank", [](const Standing& s) { return Cell(s.rank); }},
      {"number", [](const Standing& s) { return Cell(s.trial->number); }},
      {"state", [](const Standing& s) { return Cell(std::string(search::to_text(s.trial->state))); }},
      {"value", [](const Standing& s) { return to_cell(s.summary.value); },
       sweep.objective.goal == search::Goal::kMaximize},
      {"epochs", [](const Standing& s) { return Cell(s.summary.epochs); }}};
  if (sweep.runs_per_trial() > 1) {
    fields.push_back({"value_std", [](const Standing& s) { return to_cell(s.summary.spread); }});
  } else if (sweep.objective.best_epoch) {
    fields.push_back(
        {"best_epoch", [](const Standing& s) { return s.summary.value ? Cell(scored_epoch(s, 0)) : Cell(); }});
  }
  for (const std::string& metric : sweep.metrics) {
    if (metric == sweep.objective.metric) continue;
    fields.push_back(
        {metric, [metric](const Standing& s) { return look_up(s.summary.metrics, metric); }, higher_is_better(metric)});
  }
  std::set<std::string> names;
  for (const search::Trial& trial : results.trials) {
    for (const auto& parameter : trial.params) names.insert(parameter.first);
  }
  for (const std::string& name : names) {
    fields.push_back(
        {std::string(kParameterPrefix) + name, [name](const Standing& s) { return look_up(s.trial->params, name); }});
  }
  return fields;
}

}  // namespace

std::string Field::short_name() const {
  return name.starts_with(kParameterPrefix) && name != "params_epochs" ? name.substr(kParameterPrefix.size()) : name;
}

Leaderboard::Leaderboard(const storage::Results& sweep_results)
    : results(&sweep_results), standings(sweep_results.trials.size()), fields(make_fields(sweep_results)) {
  const std::vector<size_t> order = search::rank(results->trials, sweep().objective.goal);
  for (size_t place = 0; place < order.size(); ++place) {
    standings[place] = {.rank = static_cast<int64_t>(place) + 1,
                        .trial = &results->trials[order[place]],
                        .summary = storage::summarize(results->runs[order[place]], sweep().objective)};
    // An earlier winner's test score would tempt people to choose by it.
    if (place > 0) standings[place].summary.test.clear();
  }
  if (storage::winner(*results)) standings.front().is_winner = true;
}

const Standing* Leaderboard::winner() const {
  return !standings.empty() && standings.front().is_winner ? &standings.front() : nullptr;
}

std::vector<const Standing*> Leaderboard::by_number() const {
  std::vector<const Standing*> ordered(standings.size());
  for (const Standing& standing : standings) ordered[standing.trial->number] = &standing;
  return ordered;
}

const Standing& Leaderboard::standing(std::optional<int64_t> number) const {
  if (standings.empty()) {
    throw InputError(
        fmt::format("sweep {:?} has no trials yet.\nGo on with {}.", sweep().name, spelling.command("resume")));
  }
  if (!number && winner() == nullptr) {
    throw InputError(fmt::format("sweep {:?} has no winner, as no trial is complete.\nChoose a trial with {}.",
                                 sweep().name, spell("trial", "N")));
  }
  if (!number) return *winner();
  const auto found = std::ranges::find(standings, *number, [](const Standing& s) { return s.trial->number; });
  if (found == standings.end()) {
    throw InputError(fmt::format("sweep {:?} has no trial {}.\nIts trials are numbered from 0 to {}.", sweep().name,
                                 *number, standings.size() - 1));
  }
  return *found;
}

int64_t scored_epoch(const Standing& standing, size_t run) {
  return standing.summary.scored_epochs.empty() ? 0 : standing.summary.scored_epochs.at(run);
}

}  // namespace hfta::tuner
