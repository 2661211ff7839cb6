#include "tuner/study/predict.h"

#include <ATen/ops/tensor.h>
#include <fmt/ranges.h>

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
#include "tuner/base/text_table.h"
#include "tuner/data/table/load_table.h"
#include "tuner/data/table/new_rows.h"
#include "tuner/data/table/preprocessing.h"
#include "tuner/data/table/table_file.h"
#include "tuner/report/export.h"
#include "tuner/report/formats.h"
#include "tuner/report/output.h"
#include "tuner/report/predictions.h"
#include "tuner/study/refit.h"
#include "tuner/study/startup.h"
#include "tuner/study/stored_sweep.h"
#include "tuner/task/fingerprint.h"
#include "tuner/task/prediction.h"
#include "tuner/train/problem.h"

namespace hfta::tuner {
namespace {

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
void check_outputs(const PredictRequest& request, const storage::Database* database) {
  check_predictions_name(request.output);
  if (request.model && is_same_file(*request.model, request.output)) {
    throw InputError(request.output + ": this is the model, and was left as it is.\nName another file.");
  }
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

Export refitted(Sweep sweep, const Leaderboard& leaderboard, const Standing& standing,
                const storage::Database& database, const StudyOptions& options) {
  const search::Trial& trial = *standing.trial;
  const int64_t epochs = refit_epochs(trial, standing.summary);
  const Dataset table = table_of_sweep(sweep, leaderboard.sweep(), database, options);
  const TrainedModel scored{.params = trial.params, .file = {.metadata = export_metadata(leaderboard, standing, 0)}};
  return {
      .set = {sweep, {refitted_model(sweep, scored, trial.number, epochs, refit(sweep, trial.params, epochs, table))}},
      .description = fmt::format("trial {}, trained again on all rows for {}", trial.number, counted(epochs, "epoch"))};
}

// With the code of any model of the user's. This may hand over to Python, so read a pipe only after it.
Sweep sweep_with_code(const storage::Sweep& record, const storage::Database& database, const StudyOptions& options) {
  const TaskShape shape = shape_of_columns(stored_columns(record.preprocessing.front()));
  const Sweep stored = sweep_from_json(record.settings, options.database.string());
  Sweep sweep = stored;
  if (sweep.own_model) {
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
  return sweep;
}

DataSettings reading_of(const Sweep& sweep, const std::string& file, const StudyOptions& options) {
  // The file is not one of the sweep's own, so the sweep's encoding and sheet say nothing about it.
  std::vector<std::string> overrides = {"data.encoding=null", "data.sheet=null"};
  overrides.insert(overrides.end(), options.overrides.begin(), options.overrides.end());
  DataSettings reading = *sweep_from_json(to_json(sweep), sweep.name, overrides).data;
  if (reading.encoding.empty()) reading.encoding = kUtf8;
  reading.path = file;
  reading.place.clear();
  reading.memory = memory_to_read(options.run);
  return reading;
}

NewRows with_remarks_said(NewRows rows) {
  say_remarks(rows.columns.notices, rows.columns.warnings);
  return rows;
}

NewRows read_new_rows(const Sweep& sweep, const std::string& preprocessing, const std::string& file,
                      const std::vector<std::string>& keep, const StudyOptions& options) {
  DataSettings reading = reading_of(sweep, file, options);
  const std::string text = read_table_text(reading);
  return with_remarks_said(parse_new_rows(text, preprocessing, reading, keep));
}

Predictions predict_and_score(const ModelSet& set, NewRows rows) {
  Predictions result{.values = predict(set, rows.columns)};
  if (const auto failed = result.values.isfinite().all(1).logical_not().sum().item<int64_t>()) {
    say(
        fmt::format("warning: the model's output is not finite in {}, where the prediction is empty. Look there for "
                    "values far outside those that it trained on.",
                    counted(failed, "row")));
  }
  const at::Tensor truth = at::tensor(rows.columns.target.values, at::kDouble);
  const at::Tensor labelled = truth.isfinite().nonzero().flatten();
  result.labelled = labelled.numel();
  if (result.labelled > 0)
    result.scores = score_predictions(result.values.index_select(0, labelled), truth.index_select(0, labelled), "");
  result.rows = std::move(rows);
  return result;
}

void write_predictions(const Predictions& predictions, const std::string& description, const PredictRequest& request,
                       const storage::Database* database) {
  write_output(request.output, predictions_file(predictions.rows, predictions.values, request.output), database);
  say(fmt::format("Predicted {} with {}.", counted(predictions.rows.lines.size(), "row"), description));
  std::vector<std::string> scores;
  for (const auto& [name, value] : predictions.scores) scores.push_back(name + " " + metric_text(value));
  if (scores.empty()) return;
  say(fmt::format("On the {} with a known target: {}. Any that the model trained on flatter it.",
                  counted(predictions.labelled, "row"), fmt::join(scores, ", ")));
}

void predict_with_file(const PredictRequest& request, const StudyOptions& options) {
  if (request.name || request.trial || request.run || request.refit) {
    throw InputError(
        fmt::format("{} is the whole model, so no sweep, trial or run can be chosen, or trained again.\n"
                    "Leave out the one or the other.",
                    *request.model));
  }
  check_outputs(request, nullptr);
  write_predictions(predict_file(load_table_model(*request.model), request.file, request.keep, options), *request.model,
                    request, nullptr);
}

}  // namespace

ModelSet load_table_model(const std::filesystem::path& file) {
  ModelSet set = read_model_file(file);
  (void)stored_columns(set.preprocessing());
  if (!set.sweep.own_model) return set;
  throw InputError(fmt::format("{}: it has the weights of {}, but not its code.\nUse {} with the sweep's database.",
                               file.string(), set.sweep.own_model->name, spelling.command("predict")));
}

Predictions predict_file(const ModelSet& set, const std::string& file, const std::vector<std::string>& keep,
                         const StudyOptions& options) {
  return predict_and_score(set, read_new_rows(set.sweep, set.preprocessing(), file, keep, options));
}

Predictions predict_csv(const ModelSet& set, std::string csv, const std::string& name, const StudyOptions& options) {
  const std::string text = decode_text(std::move(csv), name, kTextFileLimit);
  return predict_and_score(
      set, with_remarks_said(parse_new_rows(text, set.preprocessing(), reading_of(set.sweep, name, options), {})));
}

void predict_table(const PredictRequest& request, const StudyOptions& options) {
  check_overrides(request, options);
  fused::use_one_core();
  if (request.model) return predict_with_file(request, options);
  const storage::Database database(options.database);
  check_outputs(request, &database);
  const storage::Results results = database.results(database.sweep(request.name).id);
  const Sweep sweep = sweep_with_code(results.sweep, database, options);
  const Leaderboard leaderboard(results);
  const Standing& standing = leaderboard.standing(request.trial);
  NewRows rows = read_new_rows(sweep, results.sweep.preprocessing.front(), request.file, request.keep, options);
  Export model = request.refit ? refitted(sweep, leaderboard, standing, database, options)
                               : export_weights(database, results.sweep.id, request.trial, request.run);
  model.set.sweep = sweep;
  if (request.save) write_output(*request.save, model.bytes(), &database);
  write_predictions(predict_and_score(model.set, std::move(rows)), model.description, request, &database);
}

}  // namespace hfta::tuner
