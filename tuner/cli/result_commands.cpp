#include "tuner/cli/result_commands.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <filesystem>
#include <memory>

#include "tuner/base/console.h"
#include "tuner/base/error.h"
#include "tuner/cli/defaults.h"
#include "tuner/cli/flags.h"
#include "tuner/report/array_list.h"
#include "tuner/report/export.h"
#include "tuner/report/html/page.h"
#include "tuner/report/json.h"
#include "tuner/report/leaderboard_csv.h"
#include "tuner/report/leaderboard_text.h"
#include "tuner/report/optuna.h"
#include "tuner/report/output.h"
#include "tuner/report/trial_text.h"

namespace hfta::tuner {
namespace {

constexpr size_t kTableRows = 20;

// Numbers stay text until `flag_number` reads them.
struct Arguments {
  std::string database = kDefaultDatabase;
  std::optional<std::string> name;
  std::optional<std::string> output;
  bool json = false;
  bool optuna = false;
  std::optional<std::string> csv;
  Query query;
  std::optional<std::string> top;
  std::optional<std::string> trial;
  std::string run = "0";
};

// Fills in what the user's file names imply, so that `-o out.csv` never holds a rounded table.
Arguments settled(Arguments arguments) {
  if (arguments.name && arguments.name->ends_with(".db") && arguments.database == kDefaultDatabase &&
      std::filesystem::is_regular_file(*arguments.name)) {
    throw InputError(*arguments.name + " is a file, but a sweep's name goes here.\nUse --db " + *arguments.name + ".");
  }
  if (arguments.output && !arguments.json) {
    const std::string extension = std::filesystem::path(*arguments.output).extension().string();
    arguments.json = extension == ".json";
    if (extension == ".csv") arguments.csv = arguments.output;
  }
  return arguments;
}

struct Choice {
  int64_t sweep_id = 0;
  std::optional<int64_t> trial;
};

// In `show 12` the number is a trial's, unless a sweep has that name.
Choice choose_trial(const storage::Database& database, Arguments arguments) {
  if (arguments.name && !arguments.trial && whole_number(*arguments.name) &&
      std::ranges::count(database.sweeps(), *arguments.name, &storage::Sweep::name) == 0) {
    std::swap(arguments.name, arguments.trial);
  }
  Choice choice{.sweep_id = database.sweep(arguments.name).id};
  if (arguments.trial) choice.trial = flag_number("--trial", *arguments.trial, 0);
  return choice;
}

void leaderboard_command(const Arguments& arguments) {
  Query query = arguments.query;
  if (!arguments.top && !arguments.csv && !arguments.json) query.top = kTableRows;
  if (arguments.top && arguments.top != "all") query.top = flag_number("--top", *arguments.top, 1);
  const storage::Database database(arguments.database);
  const storage::Results results = database.results(database.sweep(arguments.name).id);
  const Leaderboard leaderboard(results);
  const Selection selection = select(leaderboard, query);
  if (arguments.csv) return write_output(*arguments.csv, leaderboard_csv(leaderboard, selection), database);
  write_output(arguments.output.value_or("-"),
               arguments.json ? leaderboard_json(leaderboard, selection) : leaderboard_text(leaderboard, selection),
               database);
}

void list_command(const Arguments& arguments) {
  const storage::Database database(arguments.database);
  const std::vector<SweepOverview> sweeps = list_sweeps(database);
  write_output(arguments.output.value_or("-"), arguments.json ? sweeps_json(sweeps) : sweeps_text(sweeps), database);
}

void arrays_command(const Arguments& arguments) {
  const storage::Database database(arguments.database);
  const std::vector<storage::Array> arrays = database.arrays(database.sweep(arguments.name).id);
  write_output(arguments.output.value_or("-"), arguments.json ? arrays_json(arrays) : arrays_text(arrays), database);
}

// A live run's file may just have been replaced by the next one, which is no loss.
void forget_lost_checkpoints(storage::Results& results, const std::filesystem::path& folder) {
  std::error_code ignored;
  for (const search::Trial& trial : results.trials) {
    if (search::is_live(trial.state) && std::filesystem::exists(folder, ignored)) continue;
    for (storage::Run& run : results.runs[trial.number]) {
      if (!run.checkpoint.empty() && !std::filesystem::exists(folder / run.checkpoint, ignored)) run.checkpoint.clear();
    }
  }
}

void show_command(const Arguments& arguments) {
  const storage::Database database(arguments.database);
  const Choice choice = choose_trial(database, arguments);
  storage::Results results = database.results(choice.sweep_id);
  forget_lost_checkpoints(results, database.checkpoint_folder(results.sweep));
  const Leaderboard leaderboard(results);
  const Standing& standing = leaderboard.standing(choice.trial);
  write_output(arguments.output.value_or("-"),
               arguments.json ? trial_json(leaderboard, standing) : trial_text(leaderboard, standing), database);
}

// Writes what `make` gives for the chosen sweep, by default to its name with `ending`. Returns where that was.
std::string write_whole_sweep(const Arguments& arguments, const char* ending,
                              std::string (*make)(const Leaderboard&, std::span<const storage::Array>)) {
  const storage::Database database(arguments.database);
  const storage::Results results = database.results(database.sweep(arguments.name).id);
  std::string destination = arguments.output.value_or(file_stem(results.sweep) + ending);
  write_output(destination, make(Leaderboard(results), database.arrays(results.sweep.id)), database);
  return destination;
}

void report_command(const Arguments& arguments) {
  const std::string destination = write_whole_sweep(arguments, "-report.html", html_report);
  if (destination != "-") say("Wrote " + destination + ". Open it in a browser.");
  if (report_has_charts()) return;
  say("warning: it has no charts, as this program was built without plotly.js.\n"
      "Install the Python package plotly, and then build or install hfta-tune again.");
}

void export_study(const Arguments& arguments) {
  const std::string destination = write_whole_sweep(arguments, "-optuna.log", optuna_journal);
  if (destination == "-") return;
  say("Wrote " + destination +
      ", an Optuna journal. Open it with JournalStorage(JournalFileBackend(FILE)), not as SQLite.");
}

void export_command(const Arguments& arguments) {
  if (arguments.optuna) return export_study(arguments);
  const storage::Database database(arguments.database);
  const Choice choice = choose_trial(database, arguments);
  const Export weights =
      export_weights(database, choice.sweep_id, choice.trial, flag_number("--run", arguments.run, 0));
  const std::string destination = arguments.output.value_or(weights.file_name);
  write_output(destination, weights.bytes, database);
  if (destination != "-" && !destination.ends_with(".safetensors")) say("note: the file's format is safetensors.");
  say("Wrote " + (destination == "-" ? "standard output" : destination) + ": " + weights.description + ".");
}

void add_name(CLI::App& command, Arguments& arguments) {
  command.add_option("NAME", arguments.name, "The sweep; default: the newest")->type_name("");
}

void add_trial(CLI::App& command, Arguments& arguments) {
  add_name(command, arguments);
  command.add_option("TRIAL,--trial", arguments.trial, "The trial's number; default: the winner's")->type_name("N");
}

void add_leaderboard_flags(CLI::App& command, Arguments& arguments) {
  add_name(command, arguments);
  CLI::Option* json = command.add_flag("--json", arguments.json, "Print every trial as JSON");
  command.add_option("--csv", arguments.csv, "Write every trial as CSV; - is standard output")
      ->type_name("FILE")
      ->excludes(json, "--output");
  command.add_option("--top", arguments.top, "Only the first N; default: 20 in the table")->type_name("N|all");
  command.add_option("--sort", arguments.query.sort, "Order by a column; default: the rank")
      ->type_name("COLUMN[:asc|:desc]");
  command.add_option("--filter", arguments.query.filters, "Keep some, as in 'lr<0.01' or state=COMPLETE,PRUNED")
      ->type_name("CONDITION")
      ->allow_extra_args(false)
      ->take_all();
}

}  // namespace

void add_result_commands(CLI::App& app) {
  const auto arguments = std::make_shared<Arguments>();  // The callbacks keep it alive.
  const auto add_command = [&](const char* name, const char* purpose, void (*action)(const Arguments&),
                               const std::string& default_output = "standard output") -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, purpose);
    command.add_option("--db", arguments->database, std::string("The database; default: ") + kDefaultDatabase)
        ->type_name("PATH");
    command.add_option("-o,--output", arguments->output, "The file to write; default: " + default_output)
        ->type_name("FILE");
    return *command.callback([arguments, action] { action(settled(*arguments)); });
  };

  add_leaderboard_flags(add_command("leaderboard", "Rank a sweep's trials", leaderboard_command), *arguments);

  add_command("list", "List the sweeps in a database", list_command).add_flag("--json", arguments->json, "Print JSON");

  CLI::App& arrays = add_command("arrays", "List a sweep's arrays, with their throughput and memory", arrays_command);
  add_name(arrays, *arguments);
  arrays.add_flag("--json", arguments->json, "Print JSON");

  CLI::App& show = add_command("show", "Show one trial, with its metrics at every epoch", show_command);
  add_trial(show, *arguments);
  show.add_flag("--json", arguments->json, "Print JSON");

  add_name(add_command("report", "Write a sweep's leaderboard and charts as one HTML file", report_command,
                       "NAME-report.html"),
           *arguments);

  CLI::App& exporter = add_command("export", "Write a trial's weights as a safetensors file, or the sweep for Optuna",
                                   export_command, "NAME-trialN.safetensors");
  add_trial(exporter, *arguments);
  exporter.add_option("--run", arguments->run, "Which of the trial's folds and repeats; default: 0")->type_name("N");
  exporter.add_flag("--optuna", arguments->optuna, "Write every trial as an Optuna study; default: NAME-optuna.log")
      ->excludes("--trial", "--run");
}

}  // namespace hfta::tuner
