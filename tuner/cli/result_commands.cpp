#include "tuner/cli/commands.h"

#include <memory>

#include "tuner/base/console.h"
#include "tuner/study/predict.h"
#include "tuner/study/reader.h"

namespace hfta::tuner {
namespace {

constexpr size_t kTableRows = 20;

struct Arguments {
  StudyOptions options;
  std::optional<std::string> name;
  std::optional<std::string> output;
  bool json = false;
  bool optuna = false;
  std::optional<std::string> csv;
  Query query;
  std::optional<std::string> top;
  std::optional<std::string> trial;
  std::optional<int64_t> run;
  PredictRequest predict;

  [[nodiscard]] Format format() const { return json ? Format::kJson : Format::kText; }
  [[nodiscard]] std::string destination(const std::string& fallback = "-") const { return output.value_or(fallback); }
  [[nodiscard]] std::optional<int64_t> trial_number() const {
    return trial ? std::optional(flag_number("--trial", *trial, 0)) : std::nullopt;
  }
};

// Fills in what the user's file names imply, so that `-o out.csv` never holds a rounded table.
Arguments settled(Arguments arguments) {
  if (arguments.name && arguments.name->ends_with(".db") && arguments.options.database == kDefaultDatabase &&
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

// In `show 12` the number is a trial's, unless a sweep has that name.
void settle_trial(const StudyReader& reader, Arguments& arguments) {
  if (arguments.name && !arguments.trial && whole_number(*arguments.name) && !reader.has_sweep(*arguments.name)) {
    std::swap(arguments.name, arguments.trial);
  }
}

void leaderboard_command(const StudyReader& reader, Arguments& arguments) {
  Query& query = arguments.query;
  if (!arguments.top && !arguments.csv && !arguments.json) query.top = kTableRows;
  if (arguments.top && arguments.top != "all") query.top = flag_number("--top", *arguments.top, 1);
  reader.write(arguments.csv.value_or(arguments.destination()),
               reader.leaderboard(arguments.name, query, arguments.csv ? Format::kCsv : arguments.format()));
}

void list_command(const StudyReader& reader, Arguments& arguments) {
  reader.write(arguments.destination(), reader.sweeps(arguments.format()));
}

void arrays_command(const StudyReader& reader, Arguments& arguments) {
  reader.write(arguments.destination(), reader.arrays(arguments.name, arguments.format()));
}

void show_command(const StudyReader& reader, Arguments& arguments) {
  settle_trial(reader, arguments);
  reader.write(arguments.destination(), reader.trial(arguments.name, arguments.trial_number(), arguments.format()));
}

void write_document(const StudyReader& reader, const Arguments& arguments, const Document& document,
                    const char* advice) {
  const std::string destination = arguments.destination(document.file_name);
  reader.write(destination, document.bytes);
  if (destination != "-") say("Wrote " + destination + advice);
  if (!document.warning.empty()) say("warning: " + document.warning);
}

void report_command(const StudyReader& reader, Arguments& arguments) {
  write_document(reader, arguments, reader.report(arguments.name), ". Open it in a browser.");
}

void export_command(const StudyReader& reader, Arguments& arguments) {
  if (arguments.optuna) {
    return write_document(reader, arguments, reader.optuna_study(arguments.name),
                          ", an Optuna journal. Open it with JournalStorage(JournalFileBackend(FILE)), not as SQLite.");
  }
  settle_trial(reader, arguments);
  const Export weights = reader.weights(arguments.name, arguments.trial_number(), arguments.run);
  const std::string destination = arguments.destination(weights.file_name);
  reader.write(destination, weights.bytes());
  if (destination != "-" && !destination.ends_with(".safetensors")) say("note: the file's format is safetensors.");
  say("Wrote " + (destination == "-" ? "standard output" : destination) + ": " + weights.description + ".");
}

void add_trial(CLI::App& command, Arguments& arguments, const std::string& usual) {
  add_name(command, arguments.name);
  command.add_option("TRIAL,--trial", arguments.trial, "The trial's number; default: " + usual)->type_name("N");
}

void add_leaderboard_flags(CLI::App& command, Arguments& arguments) {
  add_name(command, arguments.name);
  CLI::Option* json = command.add_flag("--json", arguments.json, "Print every trial as JSON");
  command.add_option("--csv", arguments.csv, "Write every trial as CSV; - is standard output")
      ->type_name("FILE")
      ->excludes(json, "--output");
  command.add_option("--top", arguments.top, "Only the first N; default: 20 in the table")->type_name("N|all");
  command.add_option("--sort", arguments.query.sort, "Order by a column; default: the rank")
      ->type_name("COLUMN[:asc|:desc]");
  add_list(command, "--filter", arguments.query.filters, "CONDITION",
           "Keep some, as in 'lr<0.01' or state=COMPLETE,PRUNED");
}

void add_predict_flags(CLI::App& command, PredictRequest& request, StudyOptions& options) {
  command.add_option("FILE", request.file, "The table")->required()->type_name("");
  add_name(command, request.name);
  add_database(command, options);
  command
      .add_option("-o,--output", request.output,
                  "The file to write, in the format of its extension; default: CSV on standard output")
      ->type_name("FILE");
  add_number(command, "--trial", request.trial, "The trial's number; default: the ensemble, or else the winner", 0);
  add_number(command, "--run", request.run, "One of its folds and repeats; default: the mean of all", 0);
  command.add_flag("--refit", request.refit, "Train it again on all the sweep's rows first")->excludes("--run");
  command.add_option("--save", request.save, "Keep the weights of --refit, as `export` does")
      ->type_name("FILE")
      ->needs("--refit");
  command.add_option("--model", request.model, "A file from `export`, in place of a database")->type_name("FILE");
  add_list(command, "--keep", request.keep, "COLUMN", "Copy a column of the table, such as an identifier");
  add_list(command, "--set", options.overrides, "KEY=VALUE",
           "Say how the table is written, as in data.dates=day_first");
}

}  // namespace

void add_result_commands(CLI::App& app, const StudyOptions& options) {
  const auto arguments = std::make_shared<Arguments>(Arguments{options});  // The callbacks keep it alive.
  const auto add_command = [&](const char* name, const char* purpose, void (*action)(const StudyReader&, Arguments&),
                               const std::string& default_output = "standard output") -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, purpose);
    add_database(command, arguments->options);
    command.add_option("-o,--output", arguments->output, "The file to write; default: " + default_output)
        ->type_name("FILE");
    return *command.callback([arguments, action] {
      Arguments given = settled(*arguments);
      action(StudyReader(given.options.database), given);
    });
  };

  add_leaderboard_flags(add_command("leaderboard", "Rank a sweep's trials", leaderboard_command), *arguments);

  add_command("list", "List the sweeps in a database", list_command).add_flag("--json", arguments->json, "Print JSON");

  CLI::App& arrays = add_command("arrays", "List a sweep's arrays, with their throughput and memory", arrays_command);
  add_name(arrays, arguments->name);
  arrays.add_flag("--json", arguments->json, "Print JSON");

  CLI::App& show = add_command("show", "Show one trial, with its metrics at every epoch", show_command);
  add_trial(show, *arguments, "the winner");
  show.add_flag("--json", arguments->json, "Print JSON");

  add_name(add_command("report", "Write a sweep's leaderboard and charts as one HTML file", report_command,
                       "NAME-report.html"),
           arguments->name);

  CLI::App& exporter = add_command("export", "Write the model as one safetensors file, or the sweep for Optuna",
                                   export_command, "NAME-ensemble.safetensors or NAME-trialN.safetensors");
  add_trial(exporter, *arguments, "the ensemble, or else the winner");
  add_number(exporter, "--run", arguments->run, "One of the trial's folds and repeats; default: all", 0);
  exporter.add_flag("--optuna", arguments->optuna, "Write every trial as an Optuna study; default: NAME-optuna.log")
      ->excludes("--trial", "--run");

  CLI::App& predict = *app.add_subcommand("predict", "Apply the model to a new table");
  add_predict_flags(predict, arguments->predict, arguments->options);
  predict.callback([arguments] {
    PredictRequest request = arguments->predict;
    if (request.name && request.file.ends_with(".safetensors")) std::swap(request.file, *request.name);
    if (request.name && request.name->ends_with(".safetensors") && !request.model)
      std::swap(request.name, request.model);
    predict_table(request, arguments->options);
  });
}

}  // namespace hfta::tuner
