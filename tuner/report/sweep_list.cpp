#include "tuner/report/sweep_list.h"

#include <fmt/format.h>

#include <algorithm>

#include "storage/scores.h"
#include "tuner/base/text_table.h"

namespace hfta::tuner {

std::vector<SweepOverview> list_sweeps(const storage::Database& database) {
  std::vector<SweepOverview> overviews;
  for (const storage::Sweep& sweep : database.sweeps()) {
    const storage::Results results = database.results(sweep.id);
    SweepOverview overview{.sweep = results.sweep, .trials = std::ssize(results.trials)};
    overview.ended = overview.trials - std::ranges::count_if(results.trials, search::is_live, &search::Trial::state);
    overview.winner = storage::winner(results);
    if (overview.winner) overview.value = storage::summarize(results.runs[*overview.winner], sweep.objective).value;
    overviews.push_back(std::move(overview));
  }
  return overviews;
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
