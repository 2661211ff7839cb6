#include "tuner/report/leaderboard_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "tuner/base/numbers.h"
#include "tuner/base/text_table.h"

namespace hfta::tuner {
namespace {

using search::State;

// Being unused in some trials is not varying: the parameter that decides it is shown.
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

std::string verdict(const Leaderboard& leaderboard) {
  const storage::Sweep& sweep = leaderboard.sweep();
  const Standing* winner = leaderboard.winner();
  if (winner == nullptr) {
    return sweep.finished ? "There is no winner: every trial diverged or failed.\n" : "There is no winner yet.\n";
  }
  return fmt::format("{}: trial {}, {}\n{}", sweep.finished ? "Winner" : "Best so far", winner->trial->number,
                     score_text(sweep, winner->summary), details_text(*winner));
}

}  // namespace

std::string census_text(const Leaderboard& leaderboard) {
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
      printable(sweep.name + ": " + census_text(leaderboard)) + (sweep.finished ? "" : "; not finished") + "\n\n";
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

std::string score_text(const storage::Sweep& sweep, const storage::Summary& summary) {
  std::string text = fmt::format("{} {}", printable(sweep.objective.metric), metric_text(summary.value.value()));
  if (!summary.spread) return text;
  return fmt::format("{} ± {} (mean and standard deviation of {} runs)", text, metric_text(*summary.spread),
                     sweep.runs_per_trial());
}

std::string details_text(const Standing& standing) {
  std::vector<std::string> parameters;
  for (const auto& [name, value] : standing.trial->params) parameters.push_back(name + ": " + exact_text(value));
  std::string text = printable(fmt::format("  parameters: {{{}}}", fmt::join(parameters, ", "))) + "\n";
  std::vector<std::string> scores;
  for (const auto& [name, value] : standing.summary.test) scores.push_back(printable(name) + " " + metric_text(value));
  if (!scores.empty()) text += fmt::format("  on the test rows, which no ranking uses: {}\n", fmt::join(scores, ", "));
  return text;
}

}  // namespace hfta::tuner
