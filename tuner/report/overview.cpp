#include "tuner/report/overview.h"

#include <algorithm>

#include "storage/scores.h"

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

std::string array_state(const storage::Array& array) {
  if (!array.failure.empty()) return array.failure == storage::kOutOfMemory ? array.failure : "error";
  return array.finished ? "done" : "open";
}

std::vector<std::optional<Period>> trial_periods(size_t trials, std::span<const storage::Array> arrays) {
  std::vector<std::optional<Period>> periods(trials);
  for (const storage::Array& array : arrays) {
    if (!array.started) continue;
    const Period own{.started = *array.started, .ended = *array.ended};
    for (const storage::Member& member : array.members) {
      if (member.trial >= std::ssize(periods)) continue;  // A running sweep added it between the two reads.
      const Period known = periods[member.trial].value_or(own);
      periods[member.trial] = {std::min(known.started, own.started), std::max(known.ended, own.ended)};
    }
  }
  return periods;
}

}  // namespace hfta::tuner
