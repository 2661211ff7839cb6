#include "tuner/report/text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "common/spelling.h"
#include "tuner/base/numbers.h"
#include "tuner/base/text_table.h"
#include "tuner/report/json_values.h"

namespace hfta::tuner {
namespace {

using search::State;

// Whether a field has two values. Trials that do not use the parameter do not count.
bool varies(const Leaderboard& leaderboard, const Field& field) {
  Cell first;
  return std::ranges::any_of(leaderboard.standings, [&](const Standing& standing) {
    const Cell cell = field.cell(standing);
    if (!first) first = cell;
    return cell && cell != first;
  });
}

std::string table(const Leaderboard& leaderboard, const Selection& selection) {
  std::vector<std::vector<std::string>> rows(selection.standings.size() + 1);
  for (const Field& field : leaderboard.fields) {
    const bool is_parameter = field.name.starts_with(kParameterPrefix);
    if (is_parameter && !varies(leaderboard, field)) continue;
    rows[0].push_back(field.name == "value" ? leaderboard.sweep().objective.metric : field.short_name());
    for (size_t row = 1; row < rows.size(); ++row) {
      const Cell cell = field.cell(*selection.standings[row - 1]);
      const bool is_metric = cell && !is_parameter && std::holds_alternative<double>(*cell);
      rows[row].push_back(!cell ? "-" : is_metric ? metric_text(std::get<double>(*cell)) : parameter_text(*cell));
    }
  }
  const size_t more = selection.matches - selection.standings.size();
  return text_table(rows) + (more == 0 ? "" : fmt::format("... and {} more\n", more));
}

std::string first_failure(const Leaderboard& leaderboard) {
  for (const Standing& standing : leaderboard.standings) {
    if (standing.trial->state != State::kFail) continue;
    const std::string& reason = standing.summary.failure;
    return fmt::format("Trial {} failed: {}\n", standing.trial->number, printable(reason.substr(0, reason.find('\n'))));
  }
  return "";
}

// "val_accuracy 0.9722", with the spread if the trial has several runs. It must have a value.
std::string score_text(const storage::Sweep& sweep, const storage::Summary& summary) {
  std::string text = fmt::format("{} {}", printable(sweep.objective.metric), metric_text(summary.value.value()));
  if (!summary.spread) return text;
  return fmt::format("{} ± {} (mean and standard deviation of {} runs)", text, metric_text(*summary.spread),
                     sweep.runs_per_trial());
}

// The lines for a trial's parameters, with every digit, and for its test score if it has one.
std::string details_text(const Standing& standing) {
  std::vector<std::string> parameters;
  for (const auto& [name, value] : standing.trial->params) parameters.push_back(name + ": " + exact_text(value));
  std::string text = printable(fmt::format("  parameters: {{{}}}", fmt::join(parameters, ", "))) + "\n";
  std::vector<std::string> scores;
  for (const auto& [name, value] : standing.summary.test) scores.push_back(printable(name) + " " + metric_text(value));
  if (!scores.empty()) text += fmt::format("  on the test rows, which no ranking uses: {}\n", fmt::join(scores, ", "));
  return text;
}

std::string ensemble_text(const storage::Sweep& sweep) {
  if (sweep.conclusion.ensemble.empty()) return "";
  const Json ensemble = Json::parse(sweep.conclusion.ensemble);
  std::vector<int64_t> trials;
  for (const Json& member : ensemble.at("members")) trials.push_back(member.at("trial"));
  const bool is_tested = !ensemble.at("test").empty();
  std::vector<std::string> scores;
  for (const auto& [name, value] : ensemble.at(is_tested ? "test" : "validation").items()) {
    scores.push_back(name + " " + (value.is_number() ? metric_text(value.get<double>()) : value.get<std::string>()));
  }
  return fmt::format("Ensemble: trial{} {}{}\n  on the {}: {}\n", trials.size() > 1 ? "s" : "", fmt::join(trials, ", "),
                     ensemble.at("refitted") ? ", scored and then trained again on all the rows" : "",
                     is_tested ? "test rows" : "validation rows, which also chose them", fmt::join(scores, ", "));
}

std::string verdict(const Leaderboard& leaderboard) {
  const storage::Sweep& sweep = leaderboard.sweep();
  const Standing* winner = leaderboard.winner();
  if (winner == nullptr) {
    return sweep.finished ? "There is no winner: every trial diverged or failed.\n" : "There is no winner yet.\n";
  }
  return fmt::format("{}: trial {}, {}\n{}", sweep.finished ? "Winner" : "Best so far", winner->trial->number,
                     score_text(sweep, winner->summary), details_text(*winner)) +
         ensemble_text(sweep);
}

std::string curves_table(const storage::Sweep& sweep, const storage::Run& run, int64_t scored) {
  std::vector<std::vector<std::string>> rows = {{"epoch"}};
  rows[0].insert(rows[0].end(), sweep.metrics.begin(), sweep.metrics.end());
  rows[0].emplace_back();
  for (int64_t epoch = 1; epoch <= run.epochs(); ++epoch) {
    std::vector<std::string> row = {std::to_string(epoch)};
    for (const std::string& metric : sweep.metrics) row.push_back(metric_text(run.curves.at(metric)[epoch - 1]));
    row.emplace_back(sweep.objective.best_epoch && epoch == scored && run.state != State::kDiverged ? "best" : "");
    rows.push_back(std::move(row));
  }
  return text_table(rows);
}

std::string mib_text(int64_t bytes) {
  return bytes > 0 ? fmt::format("{:.1f}", static_cast<double>(bytes) / (1 << 20)) : "-";
}

}  // namespace

std::string trial_counts_text(const Leaderboard& leaderboard) {
  const storage::Sweep& sweep = leaderboard.sweep();
  std::vector<std::string> counts;
  for (const auto& [state, word] : {std::pair{State::kComplete, "complete"},
                                    {State::kPruned, "pruned"},
                                    {State::kDiverged, "diverged"},
                                    {State::kFail, "failed"},
                                    {State::kRunning, "running"},
                                    {State::kWaiting, "waiting"}}) {
    const auto count = std::ranges::count(leaderboard.results->trials, state, &search::Trial::state);
    if (count > 0) counts.push_back(fmt::format("{} {}", count, word));
  }
  return fmt::format("{}{}, ranked by {} {} at the {} epoch", counted(leaderboard.standings.size(), "trial"),
                     counts.empty() ? "" : fmt::format(" ({})", fmt::join(counts, ", ")),
                     sweep.objective.goal == search::Goal::kMaximize ? "highest" : "lowest", sweep.objective.metric,
                     sweep.objective.best_epoch ? "best" : "last");
}

std::string leaderboard_text(const Leaderboard& leaderboard, const Selection& selection) {
  const storage::Sweep& sweep = leaderboard.sweep();
  std::string text =
      printable(sweep.name + ": " + trial_counts_text(leaderboard)) + (sweep.finished ? "" : "; not finished") + "\n\n";
  if (!selection.standings.empty()) {
    text += table(leaderboard, selection) + "\n";
  } else if (!leaderboard.standings.empty()) {
    text += "No trial passes the filters.\n\n";
  }
  return text + first_failure(leaderboard) + verdict(leaderboard);
}

std::string leaderboard_text(const storage::Results& results, size_t top) {
  const Leaderboard leaderboard(results);
  return leaderboard_text(leaderboard, select(leaderboard, {.top = top}));
}

std::string trial_text(const Leaderboard& leaderboard, const Standing& standing) {
  const storage::Sweep& sweep = leaderboard.sweep();
  const search::Trial& trial = *standing.trial;
  const std::vector<storage::Run>& runs = leaderboard.results->runs[trial.number];
  std::string text = fmt::format("{}, trial {}: {} after {} of {} epochs, rank {} of {}\n", printable(sweep.name),
                                 trial.number, search::to_text(trial.state), standing.summary.epochs, trial.max_epochs,
                                 standing.rank, leaderboard.standings.size());
  std::istringstream why(reason(leaderboard, standing));
  for (std::string line, start = "  reason: "; std::getline(why, line); start = "    ") {
    text += start + printable(line) + "\n";
  }
  if (standing.summary.value) text += "  score: " + score_text(sweep, standing.summary) + "\n";
  text += details_text(standing);
  const bool kept = std::ranges::any_of(runs, [](const storage::Run& run) { return !run.checkpoint.empty(); });
  text += kept ? "  weights: kept, for " + spelling.command("export") + "\n" : "  weights: not kept\n";

  for (int64_t i = 0; i < std::ssize(runs); ++i) {
    if (runs[i].epochs() == 0) continue;
    text += "\n";
    if (runs.size() > 1) text += fmt::format("Run {} (fold {}, repeat {})\n", i, i / sweep.repeats, i % sweep.repeats);
    text += curves_table(sweep, runs[i], scored_epoch(standing, i));
  }
  return text;
}

std::string reason(const Leaderboard& leaderboard, const Standing& standing) {
  const search::Trial& trial = *standing.trial;
  const int64_t epochs = standing.summary.epochs;
  if (trial.state == State::kFail) return standing.summary.failure;
  if (trial.state == State::kPruned) return fmt::format("the search stopped it after epoch {}", epochs);
  if (trial.state == State::kComplete && epochs < trial.max_epochs) {
    return fmt::format("it ran out of patience after epoch {}", epochs);
  }
  for (const storage::Run& run : leaderboard.results->runs[trial.number]) {
    if (run.state == State::kDiverged) return fmt::format("its loss was not finite after epoch {}", run.epochs());
  }
  return "";
}

std::string arrays_text(std::span<const storage::Array> arrays) {
  std::vector<std::vector<std::string>> rows = {
      {"array", "device", "backend", "width", "trial-steps/s", "planned MiB", "peak MiB", "busy %", "state"}};
  for (const storage::Array& array : arrays) {
    const auto& [throughput, peak_bytes, utilisation] = array.usage;
    rows.push_back({std::to_string(array.number), array.device, array.backend, std::to_string(array.members.size()),
                    throughput ? fmt::format("{:.{}f}", *throughput, *throughput < 100 ? 2 : 0) : "-",
                    mib_text(array.planned_bytes), mib_text(peak_bytes),
                    utilisation ? fmt::format("{:.0f}", 100 * *utilisation) : "-", array_state(array)});
  }
  return text_table(rows);
}

std::string sweeps_text(std::span<const SweepOverview> sweeps) {
  std::vector<std::vector<std::string>> rows = {
      {"name", "method", "finished", "trials", "ended", "metric", "value", "winner", "seconds", "created"}};
  for (const auto& [sweep, trials, ended, winner, value] : sweeps) {
    rows.push_back({sweep.name, sweep.method, sweep.finished ? "yes" : "no", std::to_string(trials),
                    std::to_string(ended), sweep.objective.metric, value ? metric_text(*value) : "-",
                    winner ? std::to_string(*winner) : "-", fmt::format("{:.1f}", sweep.seconds), sweep.created});
  }
  return text_table(rows);
}

}  // namespace hfta::tuner
