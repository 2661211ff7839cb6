#include "tuner/study/predict.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "common/spelling.h"
#include "tuner/base/console.h"
#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/base/suggest.h"
#include "tuner/base/text.h"
#include "tuner/data/table/load_table.h"
#include "tuner/data/table/new_rows.h"
#include "tuner/data/table/preprocessing.h"
#include "tuner/report/export.h"
#include "tuner/report/formats.h"
#include "tuner/report/json_values.h"
#include "tuner/report/output.h"
#include "tuner/study/refit.h"
#include "tuner/study/startup.h"
#include "tuner/study/stored_sweep.h"
#include "tuner/task/fingerprint.h"
#include "tuner/task/prediction.h"
#include "tuner/train/problem.h"

namespace hfta::tuner {
namespace {

// The weights that predict, and whose they are.
struct Predictor {
  std::vector<TensorFile> runs;
  std::string description;
};

void check_overrides(const PredictRequest& request, const StudyOptions& options) {
  for (const std::string& override : options.overrides) {
    const auto is_set = [&](const std::string& key) { return override.starts_with("data." + key + "="); };
    if (std::ranges::any_of(kSpellingKeys, is_set) || (request.refit && moves_data(override))) continue;
    throw InputError(
        fmt::format("{}: `predict` cannot change that.\nIt takes these keys of `data`, for FILE: {}. "
                    "With {}, data.path says where the sweep's own table is.",
                    spelling.override(override), list_names(kSpellingKeys), spell("refit")));
  }
}

// Before a refit, which may take long.
void check_outputs(const PredictRequest& request, const storage::Database& database) {
  if (request.save && is_same_file(*request.save, request.output)) {
    throw InputError(spell("save") + " and " + spell("output") + " are the same.\nName two files.");
  }
  for (const std::string& written : {request.output, request.save.value_or("-")}) {
    if (written != "-" && is_same_file(written, request.file)) {
      throw InputError(written + ": this is the table to predict for, and was left as it is.\nName another file.");
    }
    check_output(written, database);
  }
}

Predictor stored_runs(const storage::Database& database, const storage::Sweep& record, int64_t trial,
                      std::optional<int64_t> only) {
  Predictor predictor;
  const int64_t first = only.value_or(0);
  for (int64_t run = first; run < (only ? first + 1 : record.runs_per_trial()); ++run) {
    Export exported = export_weights(database, record.id, trial, run);
    predictor.runs.push_back(std::move(exported.file));
    predictor.description = exported.description;
  }
  if (predictor.runs.size() > 1) {
    predictor.description =
        fmt::format("the mean of the {} runs of trial {}, one for each fold and repeat ({} takes one)",
                    predictor.runs.size(), trial, spell("run"));
  }
  return predictor;
}

Dataset table_of_sweep(Sweep& sweep, const storage::Sweep& record, const storage::Database& database,
                       const StudyOptions& options) {
  const auto moved = std::ranges::find_if(options.overrides, moves_data);
  if (moved != options.overrides.end()) sweep.data = sweep_from_json(record.settings, record.name, {&*moved, 1}).data;
  sweep.data->memory = memory_to_read(options.run);
  Dataset table = moved != options.overrides.end() ? Dataset(*sweep.data) : find_data(*sweep.data, record, database);
  if (table.fingerprint() == record.data.fingerprint) return table;
  throw InputError(
      fmt::format("{} no longer holds the table that the sweep ran on, so nothing can train again.\n"
                  "Put it back, or add {}, or leave out {}.",
                  sweep.data->path.string(), spelling.override("data.path=FILE"), spell("refit")));
}

Predictor refitted(Sweep sweep, const Leaderboard& leaderboard, const Standing& standing,
                   const storage::Database& database, const StudyOptions& options) {
  const search::Trial& trial = *standing.trial;
  const int64_t epochs = refit_epochs(trial, standing.summary);
  const Dataset table = table_of_sweep(sweep, leaderboard.sweep(), database, options);
  TensorFile file = refit(sweep, trial.params, epochs, table);
  file.metadata["model"] = export_metadata(leaderboard, standing, 0).at("model");
  // With no scores, since these weights have seen every row.
  const Json origin = {{"sweep", sweep.name}, {"number", trial.number}, {"refit_epochs", epochs}};
  file.metadata["trial"] = dump(origin);
  return {{std::move(file)},
          fmt::format("trial {}, trained again on all rows for {}", trial.number, counted(epochs, "epoch"))};
}

}  // namespace

void predict_table(const PredictRequest& request, const StudyOptions& options) {
  check_overrides(request, options);
  fused::use_one_core();
  const storage::Database database(options.database);
  check_outputs(request, database);
  const storage::Results results = database.results(database.sweep(request.name).id);
  const storage::Sweep& record = results.sweep;
  const TaskShape shape = shape_of_columns(stored_columns(record.preprocessing.front()));
  const Leaderboard leaderboard(results);
  const Standing& standing = leaderboard.standing(request.trial);

  const Sweep stored = sweep_from_json(record.settings, options.database.string());
  Sweep sweep = stored;
  if (sweep.own_model) {  // This may hand over to Python, so FILE, which may be a pipe, is read after it.
    sweep.own_model = find_model(stored, database, options);
    sweep.own_model->has_fixed_rows = stored.own_model->has_fixed_rows;
    const CodeChange change = compare_code(stored, sweep, shape);
    if (change == CodeChange::kBehaviour) {
      throw InputError(fmt::format(
          "{} does not do what it did in the sweep, so its predictions would be wrong.\nPut back the code that it "
          "trained with.",
          sweep.own_model->name));
    }
    if (change == CodeChange::kSource) {
      throw InputError(fmt::format(
          "the source of {} was edited since the sweep.\nPut it back or, if the edit changes no result, accept it "
          "with {}.",
          sweep.own_model->name, spelling.command("run FILE " + spelling.flag("extend"))));
    }
  }

  // FILE is not one of the sweep's own, so the sweep's encoding says nothing about it.
  std::vector<std::string> overrides = {"data.encoding=null"};
  overrides.insert(overrides.end(), options.overrides.begin(), options.overrides.end());
  DataSettings reading = *sweep_from_json(record.settings, options.database.string(), overrides).data;
  if (reading.encoding.empty()) reading.encoding = kUtf8;
  reading.path = request.file;
  reading.place.clear();
  reading.memory = memory_to_read(options.run);
  const NewRows rows = parse_new_rows(read_data_text(reading.path, reading.encoding), record.preprocessing.front(),
                                      reading, request.keep);
  say_remarks(rows.columns.notices);

  const Predictor predictor = request.refit ? refitted(sweep, leaderboard, standing, database, options)
                                            : stored_runs(database, record, standing.trial->number, request.run);
  if (request.save) write_output(*request.save, to_safetensors(predictor.runs.front()), database);
  const at::Tensor predictions = predict(sweep, standing.trial->params, predictor.runs, rows.columns);
  write_output(request.output, predictions_csv(rows, predictions), database);
  if (const auto failed = predictions.isfinite().all(1).logical_not().sum().item<int64_t>()) {
    say(
        fmt::format("warning: the model's output is not finite in {}, where the prediction is empty. Look there for "
                    "values far outside those that it trained on.",
                    counted(failed, "row")));
  }
  say(fmt::format("Predicted {} with {}.", counted(rows.lines.size(), "row"), predictor.description));
}

}  // namespace hfta::tuner
