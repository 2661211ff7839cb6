#include "tuner/cli/predict_command.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

#include "tuner/base/console.h"
#include "tuner/base/numbers.h"
#include "tuner/base/suggest.h"
#include "tuner/base/text.h"
#include "tuner/cli/flags.h"
#include "tuner/coordinate/refit.h"
#include "tuner/coordinate/stored_sweep.h"
#include "tuner/data/table/load_table.h"
#include "tuner/data/table/new_rows.h"
#include "tuner/data/table/preprocessing.h"
#include "tuner/report/export.h"
#include "tuner/report/json.h"
#include "tuner/report/json_values.h"
#include "tuner/report/output.h"
#include "tuner/report/predictions_csv.h"
#include "tuner/sweep/table_settings.h"
#include "tuner/task/examination.h"
#include "tuner/task/prediction.h"
#include "tuner/train/machine.h"

namespace hfta::tuner {
namespace {

struct PredictArguments {
  RunFlags flags;
  std::string file;
  std::optional<std::string> name;
  std::string database = kDefaultDatabase;
  std::string output = "-";
  std::optional<std::string> trial;
  std::optional<std::string> run;
  std::vector<std::string> keep;
  bool refit = false;
  std::optional<std::string> save;
};

// The weights that predict, and whose they are.
struct Predictor {
  std::vector<TensorFile> runs;
  std::string description;
};

bool moves_data(const std::string& override) { return override.starts_with("data.path="); }

void check_overrides(const PredictArguments& arguments) {
  for (const std::string& override : arguments.flags.overrides) {
    const auto is_set = [&](const std::string& key) { return override.starts_with("data." + key + "="); };
    if (std::ranges::any_of(kSpellingKeys, is_set) || (arguments.refit && moves_data(override))) continue;
    throw InputError(
        fmt::format("--set {}: `predict` cannot change that.\nIt takes these keys of `data`, for FILE: {}. "
                    "With --refit, data.path says where the sweep's own table is.",
                    override, list_names(kSpellingKeys)));
  }
}

// Before a refit, which may take long.
void check_outputs(const PredictArguments& arguments, const storage::Database& database) {
  if (arguments.save && is_same_file(*arguments.save, arguments.output)) {
    throw InputError("--save and --output are the same.\nName two files.");
  }
  for (const std::string& written : {arguments.output, arguments.save.value_or("-")}) {
    if (written != "-" && is_same_file(written, arguments.file)) {
      throw InputError(written + ": this is the table to predict for, and was left as it is.\nName another file.");
    }
    check_output(written, database);
  }
}

Predictor stored_runs(const storage::Database& database, const storage::Sweep& record, int64_t trial,
                      const std::optional<std::string>& only) {
  Predictor predictor;
  const int64_t first = only ? flag_number("--run", *only, 0) : 0;
  for (int64_t run = first; run < (only ? first + 1 : record.runs_per_trial()); ++run) {
    Export exported = export_weights(database, record.id, trial, run);
    predictor.runs.push_back(std::move(exported.file));
    predictor.description = exported.description;
  }
  if (predictor.runs.size() > 1) {
    predictor.description =
        fmt::format("the mean of the {} runs of trial {}, one for each fold and repeat (--run takes one)",
                    predictor.runs.size(), trial);
  }
  return predictor;
}

Dataset table_of_sweep(Sweep& sweep, const storage::Sweep& record, const storage::Database& database,
                       const RunFlags& flags) {
  const auto moved = std::ranges::find_if(flags.overrides, moves_data);
  if (moved != flags.overrides.end()) sweep.data = sweep_from_json(record.settings, record.name, {&*moved, 1}).data;
  sweep.data->memory = memory_to_read(flags.options);
  Dataset table = moved != flags.overrides.end() ? Dataset(*sweep.data) : find_data(*sweep.data, record, database);
  if (table.fingerprint() == record.data.fingerprint) return table;
  throw InputError(
      fmt::format("{} no longer holds the table that the sweep ran on, so nothing can train again.\n"
                  "Put it back, or add --set data.path=FILE, or leave out --refit.",
                  sweep.data->path.string()));
}

// For as many epochs as the trial's runs were scored at, on average.
Predictor refitted(Sweep sweep, const Leaderboard& leaderboard, const Standing& standing,
                   const storage::Database& database, const RunFlags& flags) {
  const search::Trial& trial = *standing.trial;
  const std::vector<int64_t>& scored = standing.summary.scored_epochs;
  if (!search::has_result(trial) || scored.empty()) {
    throw InputError(
        fmt::format("trial {} has no score, so it is not known how long to train it: its state is {}.\n"
                    "Choose another trial.",
                    trial.number, search::to_text(trial.state)));
  }
  const int64_t epochs =
      std::llround(std::reduce(scored.begin(), scored.end(), 0.0) / static_cast<double>(scored.size()));
  const Dataset table = table_of_sweep(sweep, leaderboard.sweep(), database, flags);
  TensorFile file = refit(sweep, trial.params, epochs, table);
  file.metadata["model"] = export_metadata(leaderboard, standing, 0).at("model");
  // With no scores, since these weights have seen every row.
  const Json origin = {{"sweep", sweep.name}, {"number", trial.number}, {"refit_epochs", epochs}};
  file.metadata["trial"] = dump(origin);
  return {{std::move(file)},
          fmt::format("trial {}, trained again on all rows for {}", trial.number, counted(epochs, "epoch"))};
}

void predict_command(const PredictArguments& arguments) {
  check_overrides(arguments);
  fused::use_one_core();
  const storage::Database database(arguments.database);
  check_outputs(arguments, database);
  const storage::Results results = database.results(database.sweep(arguments.name).id);
  const storage::Sweep& record = results.sweep;
  const TaskShape shape = shape_of_columns(stored_columns(record.preprocessing.front()));
  const Leaderboard leaderboard(results);
  const Standing& standing =
      leaderboard.standing(arguments.trial ? std::optional(flag_number("--trial", *arguments.trial, 0)) : std::nullopt);

  const Sweep stored = sweep_from_json(record.settings, arguments.database);
  Sweep sweep = stored;
  if (sweep.own_model) {  // This may hand over to Python, so FILE, which may be a pipe, is read after it.
    sweep.own_model = find_model(stored, database, arguments.flags);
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
          "with `hfta-tune run FILE --extend`.",
          sweep.own_model->name));
    }
  }

  DataSettings reading = *sweep_from_json(record.settings, arguments.database, arguments.flags.overrides).data;
  reading.path = arguments.file;
  reading.place.clear();
  reading.memory = memory_to_read(arguments.flags.options);
  const NewRows rows = parse_new_rows(read_data_text(reading.path, reading.encoding), record.preprocessing.front(),
                                      reading, arguments.keep);
  for (const std::string& notice : rows.columns.notices) say("note: " + notice);

  const Predictor predictor = arguments.refit ? refitted(sweep, leaderboard, standing, database, arguments.flags)
                                              : stored_runs(database, record, standing.trial->number, arguments.run);
  if (arguments.save) write_output(*arguments.save, to_safetensors(predictor.runs.front()), database);
  const at::Tensor predictions = predict(sweep, standing.trial->params, predictor.runs, rows.columns);
  write_output(arguments.output, predictions_csv(rows, predictions), database);
  if (const auto failed = predictions.isfinite().all(1).logical_not().sum().item<int64_t>()) {
    say(
        fmt::format("warning: the model's output is not finite in {}, where the prediction is empty. Look there for "
                    "values far outside those that it trained on.",
                    counted(failed, "row")));
  }
  say(fmt::format("Predicted {} with {}.", counted(rows.lines.size(), "row"), predictor.description));
}

}  // namespace

void add_predict_command(CLI::App& app, const RunFlags& flags) {
  const auto arguments = std::make_shared<PredictArguments>(PredictArguments{flags});  // The callback keeps it alive.
  CLI::App& command = *app.add_subcommand("predict", "Apply a trial's model to a new table, and write CSV");
  command.add_option("FILE", arguments->file, "The table")->required()->type_name("");
  command.add_option("NAME", arguments->name, "The sweep; default: the newest")->type_name("");
  command.add_option("--db", arguments->database, std::string("The database; default: ") + kDefaultDatabase)
      ->type_name("PATH");
  command.add_option("-o,--output", arguments->output, "The file to write; default: standard output")
      ->type_name("FILE");
  command.add_option("--trial", arguments->trial, "The trial's number; default: the winner's")->type_name("N");
  CLI::Option* run =
      command.add_option("--run", arguments->run, "One of its folds and repeats; default: the mean of all")
          ->type_name("N");
  CLI::Option* again =
      command.add_flag("--refit", arguments->refit, "Train it again on all the sweep's rows first")->excludes(run);
  command.add_option("--save", arguments->save, "Keep the weights of --refit, as `export` does")
      ->type_name("FILE")
      ->needs(again);
  command.add_option("--keep", arguments->keep, "Copy a column of the table, such as an identifier")
      ->type_name("COLUMN")
      ->allow_extra_args(false)
      ->take_all();
  command.add_option("--set", arguments->flags.overrides, "Say how the table is written, as in data.dates=day_first")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false)
      ->take_all();
  command.callback([arguments] { predict_command(*arguments); });
}

}  // namespace hfta::tuner
