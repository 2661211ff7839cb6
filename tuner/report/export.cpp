#include "tuner/report/export.h"

#include <fmt/format.h>

#include "common/spelling.h"
#include "tuner/base/error.h"
#include "tuner/base/suggest.h"
#include "tuner/base/text_table.h"
#include "tuner/report/formats.h"
#include "tuner/report/output.h"
#include "tuner/task/snapshot.h"

namespace hfta::tuner {
namespace {

InputError not_kept(const Leaderboard& leaderboard, const search::Trial& trial, int64_t run) {
  std::vector<std::string> kept;
  for (const Standing& standing : leaderboard.standings) {
    const int64_t number = standing.trial->number;
    if (!leaderboard.results->runs[number][run].checkpoint.empty()) kept.push_back(std::to_string(number));
  }
  const bool ended_well = trial.state == search::State::kComplete || trial.state == search::State::kPruned;
  return InputError(fmt::format(
      "trial {} has no weights to export: {}.\n{}", trial.number,
      ended_well ? "only the best few keep theirs, unless the sweep has `checkpoints: {keep: all}`"
                 : fmt::format("its state is {}", search::to_text(trial.state)),
      kept.empty() ? "No other trial has any." : fmt::format("These trials have theirs: {}.", list_names(kept))));
}

const storage::Run& find_run(const Leaderboard& leaderboard, const search::Trial& trial, int64_t run) {
  const std::vector<storage::Run>& runs = leaderboard.results->runs[trial.number];
  if (run < 0 || run >= std::ssize(runs)) {
    throw InputError(fmt::format("trial {} has no run {}.\nIts runs, one for each fold and repeat, go from 0 to {}.",
                                 trial.number, run, runs.size() - 1));
  }
  if (runs[run].checkpoint.empty()) throw not_kept(leaderboard, trial, run);
  return runs[run];
}

std::string file_name(const storage::Sweep& sweep, int64_t trial, int64_t run) {
  return fmt::format("{}-trial{}{}.safetensors", file_stem(sweep), trial,
                     sweep.runs_per_trial() > 1 ? fmt::format("-run{}", run) : "");
}

std::string describe(const Leaderboard& leaderboard, const Standing& standing, int64_t run) {
  const storage::Sweep& sweep = leaderboard.sweep();
  const search::Trial& trial = *standing.trial;
  const std::string which =
      fmt::format("trial {}{}", trial.number,
                  sweep.runs_per_trial() > 1
                      ? fmt::format(", run {} ({} takes 0 to {})", run, spell("run"), sweep.runs_per_trial() - 1)
                      : "");
  const int64_t epoch = scored_epoch(standing, run);
  if (search::is_live(trial.state) || epoch == 0) return which + ", which has not finished training";
  const double value = leaderboard.results->runs[trial.number][run].curves.at(sweep.objective.metric).at(epoch - 1);
  return fmt::format("{}, with {} {} after epoch {}", which, sweep.objective.metric, metric_text(value), epoch);
}

}  // namespace

Export export_weights(const storage::Database& database, int64_t sweep_id, std::optional<int64_t> trial, int64_t run) {
  std::filesystem::path unreadable;
  while (true) {
    const storage::Results results = database.results(sweep_id);
    const Leaderboard leaderboard(results);
    const Standing& standing = leaderboard.standing(trial);
    const auto path =
        database.checkpoint_folder(results.sweep) / find_run(leaderboard, *standing.trial, run).checkpoint;
    TensorFile file;
    try {
      for (const auto& [name, tensor] : read_snapshot(path).weights) file.tensors[name] = tensor;
    } catch (const CheckpointError&) {
      // A running sweep may have just replaced it. If the database still names it, it is really lost.
      if (path == unreadable) throw;
      unreadable = path;
      continue;
    }
    file.metadata = export_metadata(leaderboard, standing, run);
    return {.file = file,
            .bytes = to_safetensors(file),
            .file_name = file_name(results.sweep, standing.trial->number, run),
            .description = describe(leaderboard, standing, run)};
  }
}

}  // namespace hfta::tuner
