#include "tuner/report/formats.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ctime>

#include "search/decimal.h"
#include "tuner/report/dimensions.h"
#include "tuner/report/json_values.h"
#include "tuner/report/overview.h"
#include "tuner/report/text.h"
#include "tuner/sweep/sweep.h"

namespace hfta::tuner {
namespace {

// The numbers are Optuna's: JournalOperation, TrialState and StudyDirection.
enum class Operation { kCreateStudy = 0, kSetStudyUserAttr = 2, kSetStudySystemAttr = 3, kCreateTrial = 4 };
enum class OptunaState { kRunning = 0, kComplete = 1, kPruned = 2, kFail = 3, kWaiting = 4 };
enum class Direction { kMinimize = 1, kMaximize = 2 };

std::string journal_line(Operation operation, const Json& fields) {
  Json line = {{"op_code", static_cast<int>(operation)}, {"worker_id", "hfta-tune"}};
  if (operation != Operation::kCreateStudy) line["study_id"] = 0;
  line.update(fields);
  return dump(line) + "\n";
}

// A parameter in Optuna's terms.
struct OptunaParameter {
  std::string distribution;  // JSON.
  Json stored_values;        // For each of the dimension's values: itself, or its index among the choices.
};

// Optuna's choices are scalars, so a list is its JSON text.
OptunaParameter as_choices(const Dimension& dimension) {
  Json choices = Json::array();
  std::map<std::string, size_t> indices;
  const auto index_of = [&](const search::Value& value) {
    const auto [entry, is_new] = indices.emplace(search::identity(value), choices.size());
    if (is_new)
      choices.push_back(std::holds_alternative<search::Composite>(value) ? Json(exact_text(value)) : encode(value));
    return entry->second;
  };
  if (const auto* choice = std::get_if<search::Choice>(dimension.distribution)) {
    for (const search::Value& value : choice->values) index_of(value);
  }
  Json stored = Json::array();
  for (const search::Value& value : dimension.values) stored.push_back(index_of(value));
  return {dump({{"name", "CategoricalDistribution"}, {"attributes", {{"choices", choices}}}}), stored};
}

// Optuna wants every value inside its range and on its step. So the range grows to hold what `try_first` gave, which is
// also how a normal distribution gets ends.
OptunaParameter as_range(const Dimension& dimension) {
  const search::Distribution& distribution = *dimension.distribution;
  const auto number = [](const search::Value& value) { return *search::to_number(value); };
  const auto is_integer = [](const search::Value& value) { return std::holds_alternative<int64_t>(value); };
  const bool integers = std::ranges::all_of(dimension.values, is_integer);
  search::Value low = dimension.values.front();
  search::Value high = dimension.values.back();
  if (const std::optional<Bounds> bounds = bounds_of(distribution)) {
    const auto typed = [&](double x) {
      return integers ? search::Value(int64_t{std::llround(std::clamp(x, -9e18, 9e18))}) : x;
    };
    if (bounds->low < number(low)) low = typed(bounds->low);
    if (bounds->high > number(high)) high = typed(bounds->high);
  }
  Json step = integers ? Json(1) : Json();
  const auto* steps = std::get_if<search::Steps>(&distribution);
  const auto is_on_step = [&](const search::Value& value) { return search::index_of(distribution, value).has_value(); };
  if (steps != nullptr && std::ranges::all_of(dimension.values, is_on_step)) {
    step = integers ? Json(steps->stride) : Json(search::from_units(steps->stride, steps->decimals));
  }
  const Json attributes = {
      {"low", encode(low)}, {"high", encode(high)}, {"log", dimension.is_logarithmic}, {"step", step}};
  return {dump({{"name", integers ? "IntDistribution" : "FloatDistribution"}, {"attributes", attributes}}),
          encode(dimension.values)};
}

OptunaParameter optuna_parameter(const Dimension& dimension) {
  const bool is_range = dimension.is_numeric && dimension.distribution != nullptr &&
                        !std::holds_alternative<search::Choice>(*dimension.distribution);
  return is_range ? as_range(dimension) : as_choices(dimension);
}

OptunaState optuna_state(const search::Trial& trial) {
  if (trial.state == search::State::kWaiting) return OptunaState::kWaiting;
  if (trial.state == search::State::kRunning) return OptunaState::kRunning;
  if (!search::has_result(trial)) return OptunaState::kFail;  // As Optuna treats a NaN.
  return trial.state == search::State::kComplete ? OptunaState::kComplete : OptunaState::kPruned;
}

// Optuna's times are local, with no zone.
std::string local_time(const storage::Sweep& sweep, double seconds) {
  std::tm parts{};
  strptime(sweep.created.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  const std::time_t moment = timegm(&parts) + static_cast<std::time_t>(seconds);
  localtime_r(&moment, &parts);
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:06}", parts.tm_year + 1900, parts.tm_mon + 1, parts.tm_mday,
                     parts.tm_hour, parts.tm_min, parts.tm_sec, static_cast<int>(std::fmod(seconds, 1) * 1e6));
}

Json trial_attributes(const Leaderboard& leaderboard, const Standing& standing) {
  Json attributes = {
      {"rank", standing.rank}, {"state", search::to_text(standing.trial->state)}, {"epochs", standing.summary.epochs}};
  attributes.update(encode(standing.summary.metrics));
  attributes.update(encode(standing.summary.test));
  if (standing.summary.spread) attributes["value_std"] = encode(standing.summary.spread);
  if (const std::string why = reason(leaderboard, standing); !why.empty()) attributes["reason"] = why;
  return attributes;
}

// All but its parameters.
Json optuna_trial(const Leaderboard& leaderboard, const Standing& standing, const std::optional<Period>& period) {
  const search::Trial& trial = *standing.trial;
  const auto [started, ended] = period.value_or(Period());
  Json fields = {{"state", static_cast<int>(optuna_state(trial))},
                 {"value", search::has_result(trial) ? Json(trial.scores.back().value) : Json()},
                 {"values", nullptr},
                 {"datetime_start", nullptr},
                 {"user_attrs", trial_attributes(leaderboard, standing)}};
  if (trial.state != search::State::kWaiting) fields["datetime_start"] = local_time(leaderboard.sweep(), started);
  if (!search::is_live(trial.state)) fields["datetime_complete"] = local_time(leaderboard.sweep(), ended);
  Json::object_t by_epoch;  // Filled as a list, since each insertion by key would search it.
  for (size_t i = 0; i < trial.scores.size(); ++i) {
    if (std::isfinite(trial.scores[i].value)) by_epoch.emplace_back(std::to_string(i + 1), trial.scores[i].value);
  }
  fields["intermediate_values"] = std::move(by_epoch);
  return fields;
}

}  // namespace

std::string optuna_journal(const Leaderboard& leaderboard, std::span<const storage::Array> arrays) {
  const storage::Sweep& sweep = leaderboard.sweep();
  const Direction direction =
      sweep.objective.goal == search::Goal::kMaximize ? Direction::kMaximize : Direction::kMinimize;
  std::string journal =
      journal_line(Operation::kCreateStudy,
                   {{"study_name", sweep.name}, {"directions", Json::array({static_cast<int>(direction)})}});
  journal += journal_line(Operation::kSetStudySystemAttr,
                          {{"system_attr", {{"study:metric_names", Json::array({sweep.objective.metric})}}}});
  journal += journal_line(Operation::kSetStudyUserAttr, {{"user_attr", {{"method", sweep.method}}}});
  // Of trials with equal values, Optuna's best is the first, and our winner the one with the lower loss.
  if (const Standing* winner = leaderboard.winner()) {
    journal += journal_line(Operation::kSetStudyUserAttr, {{"user_attr", {{"winner", winner->trial->number}}}});
  }

  const std::vector<search::Trial>& trials = leaderboard.results->trials;
  const search::Space space = sweep_from_json(sweep.settings, sweep.name).search.space;
  const std::vector<Dimension> dimensions = dimensions_of(space, trials);
  std::vector<OptunaParameter> parameters;
  for (const Dimension& dimension : dimensions) parameters.push_back(optuna_parameter(dimension));
  const std::vector<std::optional<Period>> periods = trial_periods(trials.size(), arrays);

  for (const Standing* standing : leaderboard.by_number()) {
    const int64_t number = standing->trial->number;
    Json fields = optuna_trial(leaderboard, *standing, periods[number]);
    for (size_t i = 0; i < dimensions.size(); ++i) {
      const std::optional<size_t> index = dimensions[i].indices[number];
      if (!index) continue;
      fields["distributions"][dimensions[i].name] = parameters[i].distribution;
      fields["params"][dimensions[i].name] = parameters[i].stored_values[*index];
    }
    journal += journal_line(Operation::kCreateTrial, fields);
  }
  return journal;
}

}  // namespace hfta::tuner
