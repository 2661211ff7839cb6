#include "tuner/cli/program.h"

#include <fmt/ranges.h>
#include <CLI/CLI.hpp>
#include <cstdio>
#include <string>

#include "fused/core/errors.h"
#include "fused/registry.h"
#include "storage/error.h"
#include "tuner/base/console.h"
#include "tuner/base/durable_files.h"
#include "tuner/base/error.h"
#include "tuner/base/suggest.h"
#include "tuner/cli/default_sweep.h"
#include "tuner/cli/flags.h"
#include "tuner/cli/plan_commands.h"
#include "tuner/cli/predict_command.h"
#include "tuner/cli/result_commands.h"
#include "tuner/cli/run_commands.h"
#include "tuner/cli/worker_commands.h"
#include "tuner/model.h"
#include "tuner/task/own_task.h"

namespace hfta::tuner {
namespace {

constexpr int kFailure = 1;
constexpr int kBadInput = 2;

struct SweepArguments {
  std::string file;
  std::optional<std::string> name;
  RunFlags flags{.options = {.threads = available_cores()}};
  bool json = false;
  int64_t count = 10;
  InitFlags init;
};

void add_file(CLI::App& command, SweepArguments& arguments, const char* what = "A sweep file, or a table to tune on") {
  command.add_option("FILE", arguments.file, what)->required()->type_name("");
  command
      .add_option("--target", arguments.flags.target, "The table's column to predict: its name, or its number from 1")
      ->type_name("COLUMN");
}

void add_overrides(CLI::App& command, SweepArguments& arguments) {
  command.add_option("--set", arguments.flags.overrides, "Change a setting, as in run_cap=100 or parameters.lr=0.01")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false)
      ->take_all();
}

void add_machine_flags(CLI::App& command, RunOptions& options) {
  command.add_option("--device", options.device, "Where to train, or a list of GPUs; default: a GPU if there is one")
      ->type_name("auto|cpu|cuda[:N]|all");
  command.add_option("--kernels", options.kernels, "Lane kernels (one trial per SIMD lane), or LibTorch's operators")
      ->check(CLI::IsMember(fused::kernel_choices()).description(""))
      ->type_name(fmt::to_string(fmt::join(fused::kernel_choices(), "|")));
  const auto set_width = [&options](const std::string& text) {
    options.width = text == "auto" ? 0 : flag_number("--width", text, 1, 1'000'000, "auto or ");
  };
  command.add_option_function<std::string>("--width", set_width, "Most trials in one array")->type_name("auto|N");
  const auto set_threads = [&options](const std::string& text) {
    options.threads = flag_number("--threads", text, 1, 4096);
  };
  command
      .add_option_function<std::string>("--threads", set_threads,
                                        "Arrays that train at once on a CPU; default: one per core")
      ->type_name("N");
  const auto set_workers = [&options](const std::string& text) {
    options.workers = flag_number("--workers", text, 1, 4096);
  };
  command.add_option_function<std::string>("--workers", set_workers, "Train in this many processes, each on one core")
      ->type_name("N");
  const auto set_memory = [&options](const std::string& text) {
    options.memory = byte_count(text);
    if (options.memory || text == "auto") return;
    throw InputError("--memory: expected auto or a size with its unit, such as 4GiB or 500MB, not \"" + text + "\".");
  };
  command.add_option_function<std::string>("--memory", set_memory, "Most memory to use on the device, as in 4GiB")
      ->type_name("auto|SIZE");
}

void add_run_flags(CLI::App& command, SweepArguments& arguments) {
  const auto set_database = [&arguments](const std::string& path) { arguments.flags.database = path; };
  command
      .add_option_function<std::string>("--db", set_database, std::string("The database; default: ") + kDefaultDatabase)
      ->type_name("PATH");
  add_overrides(command, arguments);
  add_machine_flags(command, arguments.flags.options);
  command.add_option("--executor", arguments.flags.options.executor, "Train on this machine, or in Slurm jobs")
      ->check(CLI::IsMember({"local", "slurm"}).description(""))
      ->type_name("local|slurm");
  command.add_flag("--retry-failed", arguments.flags.retry_failed, "Train the trials that failed again");
}

void add_sweep_commands(CLI::App& app, SweepArguments& arguments, int& status) {
  CLI::App& run = *app.add_subcommand("run", "Run a sweep, or go on with it if the database has it");
  add_file(run, arguments);
  add_run_flags(run, arguments);
  run.add_flag("--extend", arguments.flags.extend, "Keep a stored sweep's trials, and add the file's trials or values");
  run.callback([&] { status = run_command(arguments.file, arguments.flags); });

  CLI::App& resume = *app.add_subcommand("resume", "Go on with a sweep from the database, without its file");
  resume.add_option("NAME", arguments.name, "The sweep; default: the newest")->type_name("");
  add_run_flags(resume, arguments);
  resume.callback([&] { status = resume_command(arguments.name, arguments.flags); });

  CLI::App& plan = *app.add_subcommand("plan", "Count a sweep's trials, epochs, arrays and memory, with no training");
  add_file(plan, arguments);
  add_overrides(plan, arguments);
  add_machine_flags(plan, arguments.flags.options);
  plan.add_flag("--json", arguments.json, "Print JSON");
  plan.callback([&] { plan_command(arguments.file, arguments.flags, arguments.json); });

  CLI::App& sample = *app.add_subcommand("sample", "Print a sweep's first configurations, one JSON object per line");
  add_file(sample, arguments);
  add_overrides(sample, arguments);
  const auto set_count = [&arguments](const std::string& text) {
    arguments.count = flag_number("-n", text, 1, 1'000'000'000);
  };
  sample.add_option_function<std::string>("-n", set_count, "How many; default: 10")->type_name("N");
  sample.callback([&] { sample_command(arguments.file, arguments.flags, arguments.count); });
}

void add_init_command(CLI::App& app, SweepArguments& arguments) {
  CLI::App& init = *app.add_subcommand("init", "Write a table's default sweep as a file to edit");
  add_file(init, arguments, "The table");
  add_overrides(init, arguments);
  init.get_option("--set")->description("Say how to read the table, as in data.task=regression");
  init.add_option("-o,--output", arguments.init.output, "- is standard output; default: the table's name with .yaml")
      ->type_name("FILE");
  init.add_flag("--force", arguments.init.force, "Replace a sweep file that exists");
  init.callback([&] { init_command(arguments.file, arguments.flags, arguments.init); });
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
  add_result_commands(app);
  add_predict_command(app, arguments.flags);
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

int run_and_report(int argc, const char* const* argv, const ModelLoader& load, std::optional<OwnModel> model,
                   std::vector<std::string> program) {
  try {
    SweepArguments arguments;
    arguments.flags.load_model = load;
    arguments.flags.model = std::move(model);
    arguments.flags.program = std::move(program);
    if (const auto status = worker_command({argv + std::min(argc, 1), argv + argc}, arguments.flags)) return *status;
    return parse_and_run(argc, argv, std::move(arguments));
  } catch (const InputError& error) {
    return fail(error, kBadInput);
  } catch (const storage::Refusal& error) {
    return fail(error, kBadInput);
  } catch (const std::exception& error) {
    return fail(error, kFailure);
  }
}

}  // namespace

int run_program(int argc, const char* const* argv, const ModelLoader& load, std::vector<std::string> program) {
  return run_and_report(argc, argv, load, std::nullopt, std::move(program));
}

int run_with_model(int argc, const char* const* argv, const Model& model) {
  return run_and_report(argc, argv, {}, own_model_of(model), {});
}

}  // namespace hfta::tuner
