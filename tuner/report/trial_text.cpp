#include "tuner/report/trial_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "tuner/base/text_table.h"
#include "tuner/report/leaderboard_text.h"

namespace hfta::tuner {
namespace {

using search::State;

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

}  // namespace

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
  text += kept ? "  weights: kept, for `hfta-tune export`\n" : "  weights: not kept\n";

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

}  // namespace hfta::tuner
