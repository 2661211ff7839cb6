#include "tuner/report/export.h"

#include <fmt/format.h>

#include "common/spelling.h"
#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/base/suggest.h"
#include "tuner/base/text_table.h"
#include "tuner/report/formats.h"
#include "tuner/report/json_values.h"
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

std::string file_name(const storage::Sweep& sweep, int64_t trial, std::optional<int64_t> run) {
  return fmt::format("{}-trial{}{}.safetensors", file_stem(sweep), trial,
                     run && sweep.runs_per_trial() > 1 ? fmt::format("-run{}", *run) : "");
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

Export export_trial(const storage::Results& results, const std::filesystem::path& folder, std::optional<int64_t> trial,
                    std::optional<int64_t> run) {
  const storage::Sweep& sweep = results.sweep;
  const Leaderboard leaderboard(results);
  const Standing& standing = leaderboard.standing(trial);
  Export exported{{sweep_from_json(sweep.settings, sweep.name)}, file_name(sweep, standing.trial->number, run)};
  const int64_t count = run ? 1 : sweep.runs_per_trial();
  for (int64_t index = 0; index < count; ++index) {
    exported.set.models.push_back(model_of_run(leaderboard, standing, run.value_or(index), folder));
    exported.set.models.back().weight = 1 / static_cast<double>(count);
  }
  exported.description =
      count == 1 ? describe(leaderboard, standing, run.value_or(0))
                 : fmt::format("the mean of the {} runs of trial {}, one for each fold and repeat ({} takes one)",
                               count, standing.trial->number, spell("run"));
  return exported;
}

Export export_ensemble(const storage::Sweep& sweep, const std::filesystem::path& folder) {
  ModelSet set = read_model_file(folder / sweep.conclusion.model_file);
  const std::string description = fmt::format(
      "the ensemble of {}{} ({} takes one trial)", counted(set.models.size(), "model"),
      Json::parse(sweep.conclusion.ensemble).at("refitted") ? ", trained on all the rows" : "", spell("trial"));
  return {std::move(set), file_stem(sweep) + "-ensemble.safetensors", description};
}

}  // namespace

TrainedModel model_of_run(const Leaderboard& leaderboard, const Standing& standing, int64_t run,
                          const std::filesystem::path& folder) {
  TrainedModel model{.params = standing.trial->params};
  for (const auto& [name, tensor] :
       read_snapshot(folder / find_run(leaderboard, *standing.trial, run).checkpoint).weights) {
    model.file.tensors[name] = tensor;
  }
  model.file.metadata = export_metadata(leaderboard, standing, run);
  return model;
}

Export export_weights(const storage::Database& database, int64_t sweep_id, std::optional<int64_t> trial,
                      std::optional<int64_t> run) {
  for (std::string last_error;;) {
    const storage::Results results = database.results(sweep_id);
    const std::filesystem::path folder = database.checkpoint_folder(results.sweep);
    if (!trial && !run && !results.sweep.conclusion.model_file.empty()) return export_ensemble(results.sweep, folder);
    try {
      return export_trial(results, folder, trial, run);
    } catch (const CheckpointError& error) {
      // A running sweep may have just replaced the file. If the database still names it, it is really lost.
      if (std::exchange(last_error, error.what()) == error.what()) throw;
    }
  }
}

}  // namespace hfta::tuner
