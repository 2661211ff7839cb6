#include "tuner/cli/program.h"

#include <fmt/ranges.h>

#include <cstdio>

#include "fused/core/errors.h"
#include "fused/registry.h"
#include "tuner/base/console.h"
#include "tuner/base/durable_files.h"
#include "tuner/base/suggest.h"
#include "tuner/cli/command_lines.h"
#include "tuner/cli/commands.h"
#include "tuner/study/default_sweep.h"
#include "tuner/study/serve.h"

namespace hfta::tuner {
namespace {

constexpr int kFailure = 1;
constexpr int kBadInput = 2;

struct SweepArguments {
  std::string file;
  std::optional<std::string> name;
  StudyOptions options;
  bool json = false;
  int64_t count = 10;
  std::optional<std::string> output;
  bool force = false;
};

void add_file(CLI::App& command, SweepArguments& arguments, const char* what = "A sweep file, or a table to tune on") {
  command.add_option("FILE", arguments.file, what)->required()->type_name("");
  command
      .add_option("--target", arguments.options.target, "The table's column to predict: its name, or its number from 1")
      ->type_name("COLUMN");
}

void add_overrides(CLI::App& command, SweepArguments& arguments) {
  add_list(command, "--set", arguments.options.overrides, "KEY=VALUE",
           "Change a setting, as in run_cap=100 or parameters.lr=0.01");
}

void add_machine_flags(CLI::App& command, RunOptions& options) {
  command.add_option("--device", options.device, "Where to train, or a list of GPUs; default: a GPU if there is one")
      ->type_name("auto|cpu|cuda[:N]|all");
  command.add_option("--kernels", options.kernels, "Which of our CPU kernels, or aten for LibTorch's operators")
      ->check(CLI::IsMember(fused::kernel_choices()).description(""))
      ->type_name(fmt::to_string(fmt::join(fused::kernel_choices(), "|")));
  const auto set_width = [&options](const std::string& text) {
    options.width = text == "auto" ? 0 : flag_number("--width", text, 1, 1'000'000, "auto or ");
  };
  command.add_option_function<std::string>("--width", set_width, "Most trials in one array")->type_name("auto|N");
  add_number(command, "--threads", options.threads, "Most arrays that train at once; default: one per core", 1, 4096);
  add_number(command, "--workers", options.workers, "Train in this many processes, each on one core", 1, 4096);
  const auto set_memory = [&options](const std::string& text) {
    options.memory = byte_count(text);
    if (options.memory || text == "auto") return;
    throw InputError("--memory: expected auto or a size with its unit, such as 4GiB or 500MB, not \"" + text + "\".");
  };
  command.add_option_function<std::string>("--memory", set_memory, "Most memory to use on the device, as in 4GiB")
      ->type_name("auto|SIZE");
}

void add_run_flags(CLI::App& command, SweepArguments& arguments) {
  add_database(command, arguments.options);
  add_overrides(command, arguments);
  add_machine_flags(command, arguments.options.run);
  command.add_option("--executor", arguments.options.run.executor, "Train on this machine, or in Slurm jobs")
      ->check(CLI::IsMember({"local", "slurm"}).description(""))
      ->type_name("local|slurm");
  command.add_flag("--retry-failed", arguments.options.retry_failed, "Train the trials that failed again");
}

int run_and_conclude(Study study) { return conclude(study.run(), study.options()); }

void add_sweep_commands(CLI::App& app, SweepArguments& arguments, int& status) {
  CLI::App& run = *app.add_subcommand("run", "Run a sweep, or go on with it if the database has it");
  add_file(run, arguments);
  add_run_flags(run, arguments);
  run.add_flag("--extend", arguments.options.extend,
               "Keep a stored sweep's trials, and add the file's trials or values");
  run.callback([&] { status = run_and_conclude(Study::from_file(arguments.file, arguments.options)); });

  CLI::App& resume = *app.add_subcommand("resume", "Go on with a sweep from the database, without its file");
  add_name(resume, arguments.name);
  add_run_flags(resume, arguments);
  resume.callback([&] { status = run_and_conclude(Study::from_database(arguments.name, arguments.options)); });

  CLI::App& plan = *app.add_subcommand("plan", "Count a sweep's trials, epochs, arrays and memory, with no training");
  add_file(plan, arguments);
  add_overrides(plan, arguments);
  add_machine_flags(plan, arguments.options.run);
  plan.add_flag("--json", arguments.json, "Print JSON");
  plan.callback([&] {
    Study study = Study::from_file(arguments.file, arguments.options);
    print_plan(study.sweep(), study.plan(), arguments.json);
  });

  CLI::App& sample = *app.add_subcommand("sample", "Print a sweep's first configurations, one JSON object per line");
  add_file(sample, arguments);
  add_overrides(sample, arguments);
  add_number(sample, "-n", arguments.count, "How many; default: 10", 1, 1'000'000'000);
  sample.callback([&] {
    arguments.options.run.device = "cpu";  // So that no GPU's driver is loaded.
    print_sample(Study::from_file(arguments.file, arguments.options).sweep(), arguments.count);
  });
}

void add_init_command(CLI::App& app, SweepArguments& arguments) {
  CLI::App& init = *app.add_subcommand("init", "Write a table's default sweep as a file to edit");
  add_file(init, arguments, "The table");
  add_overrides(init, arguments);
  init.get_option("--set")->description("Say how to read the table, as in data.task=regression");
  init.add_option("-o,--output", arguments.output, "- is standard output; default: the table's name with .yaml")
      ->type_name("FILE");
  init.add_flag("--force", arguments.force, "Replace a sweep file that exists");
  init.callback([&] { write_default_sweep(arguments.file, arguments.options, arguments.output, arguments.force); });
}

// CLI11 would say only that a command is required.
void check_command_name(const CLI::App& app, const std::string& word) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) names.push_back(command->get_name());
  if (word.starts_with('-') || std::ranges::find(names, word) != names.end()) return;
  throw InputError("unknown command \"" + word + "\".\n" + did_you_mean(word, names) +
                   "The commands are: " + list_names(names) + ".");
}

int parse_and_run(int argc, const char* const* argv, SweepArguments arguments) {
  CLI::App app("Tunes hyper-parameters by training many trials as one fused array.", "hfta-tune");
  app.set_version_flag("--version", "hfta-tune " HFTA_VERSION);
  app.require_subcommand(1);
  app.option_defaults()->take_last();  // So that a script can add to the flags that it was given.
  int status = 0;
  add_init_command(app, arguments);
  add_sweep_commands(app, arguments, status);
  add_result_commands(app, arguments.options);
  if (argc < 2) {
    std::fputs(app.help().c_str(), stderr);
    return kBadInput;
  }
  check_command_name(app, argv[1]);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);  // --help or --version
    const std::string command = app.get_subcommands().empty() ? "" : app.get_subcommands().front()->get_name() + " ";
    throw InputError(std::string(error.what()) + "\nSee `hfta-tune " + command + "--help`.");
  }
  finish_standard_output();
  return status;
}

int fail(const std::exception& error, int status) {
  say("error: " + fused::message_of(error));
  return status;
}

}  // namespace

int run_program(int argc, const char* const* argv, const StudyOptions& options) {
  spelling = command_line_spelling();
  try {
    if (const auto status = serve({argv + std::min(argc, 1), argv + argc}, options)) return *status;
    return parse_and_run(argc, argv, {.options = options});
  } catch (const InputError& error) {
    return fail(error, kBadInput);
  } catch (const storage::Refusal& error) {
    return fail(error, kBadInput);
  } catch (const std::exception& error) {
    return fail(error, kFailure);
  }
}

}  // namespace hfta::tuner
