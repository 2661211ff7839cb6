#include "tuner/cli/run_commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "search/scheduler.h"
#include "storage/scores.h"
#include "storage/writer.h"
#include "tuner/cli/inputs.h"
#include "tuner/input/error.h"
#include "tuner/input/numbers.h"
#include "tuner/report/leaderboard_text.h"
#include "tuner/run/console.h"
#include "tuner/run/coordinator.h"
#include "tuner/run/device.h"
#include "tuner/run/interrupt.h"
#include "tuner/run/own_task.h"
#include "tuner/run/stored_sweep.h"

namespace hfta::tuner {
namespace {

using Clock = std::chrono::steady_clock;

std::string shell_word(const std::string& text) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("_-./").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string quoted = "'";
  for (const char c : text) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return quoted + "'";
}

// Fills in the flags that were left out from the record, and records those that were given.
RunOptions settle_options(RunOptions options, storage::Sweep& record) {
  record.kernels = options.kernels.emplace(options.kernels.value_or(record.kernels));
  record.width = options.width.emplace(options.width.value_or(record.width));
  return options;
}

int64_t reset_failed_trials(Ledger& ledger) {
  int64_t count = 0;
  for (const search::Trial& trial : ledger.results().trials) {
    if (trial.state != search::State::kFail) continue;
    ledger.reset(trial.number);
    ++count;
  }
  return count;
}

// The best of the live trials that have come furthest.
void say_front_runner(const storage::Results& results) {
  std::vector<search::Trial> live;
  for (const search::Trial& trial : results.trials) {
    if (!search::is_live(trial.state)) continue;
    live.push_back({.number = trial.number, .state = search::State::kPruned, .scores = trial.scores});
  }
  if (live.empty()) return;
  const search::Trial& first = live[search::rank(live, results.sweep.objective.goal).front()];
  if (!search::has_result(first)) return;
  say(fmt::format(
      "No trial is complete. Trial {0} leads, with {1} {2:.4g} after {3}. `export --trial {0}` gives its weights.",
      first.number, results.sweep.objective.metric, first.scores.back().value,
      counted(std::ssize(first.scores), "epoch")));
}

// With the flags that are not stored, and that it would be a surprise to lose.
std::string resume_command_line(const std::string& name, const RunFlags& flags) {
  const RunOptions& options = flags.options;
  std::string others;
  if (flags.database != kDefaultDatabase) others += " --db " + shell_word(flags.database.string());
  if (options.device != "auto") others += " --device " + options.device;
  if (options.memory) others += fmt::format(" --memory {}MiB", *options.memory >> 20);
  return "hfta-tune resume" +
         (name.starts_with('-') ? others + " -- " + shell_word(name) : " " + shell_word(name) + others);
}

// Tells how the sweep ended, and returns the exit status.
int conclude(const Outcome& outcome, const RunFlags& flags) {
  const auto& [ending, sweep, results] = outcome;
  const std::string resume = resume_command_line(results.sweep.name, flags);
  if (ending == Ending::kInterrupted) {
    say("Stopped, with nothing lost. To go on: " + resume);
    return 128 + interrupt_signal();
  }
  if (ending == Ending::kTrialFailed) {
    say(
        fmt::format("error: a trial failed, and on_failure is stop.\nTo go on without it: {}\n"
                    "Add --retry-failed to try it again.",
                    resume));
    return 1;
  }
  if (ending == Ending::kOutOfTime) say("The time limit is reached. To go on for as long again: " + resume);
  if (ending == Ending::kOutOfTime && !storage::winner(results)) say_front_runner(results);
  if (search::reached_target(sweep.search, results.trials)) say("The metric's target is reached.");

  std::fputs(leaderboard_text(results).c_str(), stdout);
  if (ending == Ending::kOutOfTime || storage::winner(results)) return 0;
  std::fflush(stdout);
  say("error: no winner. `hfta-tune show --trial N` gives a trial's metrics, or the reason that it failed.");
  return 1;
}

// Takes the sweep named `wanted.name`, after adding `record` if there is none, and trains what is left of it.
Outcome go_on(storage::Database& database, storage::Sweep record, const Sweep& wanted, const Dataset& dataset,
              const Machine& machine, const RunFlags& flags, Allowance allowance, Clock::time_point start) {
  if (flags.options.owns_process) catch_interrupts();
  storage::Writer writer(database, record);
  record = database.sweep(wanted.name);  // As it is now that nobody else can change it.
  const Sweep sweep = reconcile(record, wanted, dataset, allowance, flags.database.string());
  record_settings(record, sweep, database);
  Problem problem(sweep, dataset, settle_options(flags.options, record), machine);
  writer.transaction([&] { writer.update_sweep(record); });

  // The winner is tested from its kept weights.
  Ledger ledger(database, writer, std::max<int64_t>(sweep.checkpoints.keep, dataset.has_test() ? 1 : 0));
  const int64_t retried = flags.retry_failed ? reset_failed_trials(ledger) : 0;
  if (flags.retry_failed) say(fmt::format("Trying {} again.", counted(retried, "failed trial")));
  if (retried > 0) ledger.commit(record.seconds, false);
  if (!ledger.results().trials.empty() && !ledger.results().sweep.finished) {
    say(fmt::format("Going on with the sweep \"{}\", in which {} ended.", sweep.name,
                    counted(ledger.ended(), "trial")));
  }

  if (const int64_t stored = std::ssize(ledger.results().trials); stored > sweep.search.run_cap.value_or(stored)) {
    say(fmt::format("note: the sweep already has {} trials, which is more than run_cap. They all stay.", stored));
  }

  const int64_t ended_before = ledger.ended();
  const Effort effort = coordinate(problem, ledger, start);
  if (effort.arrays > 0) {
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    say(effort_text(effort, problem.device(), problem.threads(), seconds));
  } else if (effort.ending == Ending::kFinished && ledger.ended() == ended_before) {
    say(fmt::format("The sweep \"{}\" is finished: there is nothing to train.", sweep.name));
  }
  return {effort.ending, sweep, ledger.results()};
}

// The code of a stored sweep's model: the program's own, or that of the file which the sweep names.
OwnModel find_model(const Sweep& sweep, const storage::Database& database, const RunFlags& flags) {
  const OwnModel& stored = *sweep.own_model;
  if (flags.model && flags.model->name == stored.name && !sweep.data->path.empty()) return *flags.model;
  if (stored.file.empty() || !flags.load_model) {
    throw InputError(
        fmt::format("this program does not have {}, the model of the sweep \"{}\".\n"
                    "Go on with the program that started it. If that called hfta.tune, make that call again.",
                    stored.name, sweep.name));
  }
  const std::filesystem::path file = (database.path().parent_path() / stored.file).lexically_normal();
  if (std::error_code ignored; !std::filesystem::is_regular_file(file, ignored)) {
    throw InputError(
        fmt::format("{}: the model of the sweep \"{}\" is not there.\nPut it back, or use `hfta-tune run` "
                    "with a sweep file that says where it is.",
                    file.string(), sweep.name));
  }
  return flags.load_model(file, stored.name);
}

}  // namespace

Outcome run_sweep(Sweep sweep, const Dataset& dataset, const RunFlags& flags, Clock::time_point start) {
  introduce_data(sweep, dataset);
  if (sweep.own_model) sweep.own_model->fingerprint = fingerprint_model(sweep, dataset);
  const Machine machine = claim_machine_aloud(flags.options, dataset);

  storage::Database database(flags.database, storage::Database::Access::kCreate);
  storage::Sweep record = new_record(sweep, dataset, database);
  settle_options(flags.options, record);  // Stored with the sweep from its first moment.
  return go_on(database, std::move(record), sweep, dataset, machine, flags,
               flags.extend ? Allowance::kExtensionsAndCode : Allowance::kNothing, start);
}

int run_command(const std::filesystem::path& file, const RunFlags& flags) {
  const Clock::time_point start = Clock::now();
  fused::use_one_core();
  (void)find_device(flags.options.device);
  const Sweep sweep = read_sweep_aloud(file, flags);
  check_runnable(sweep);
  return conclude(run_sweep(sweep, Dataset(*sweep.data), flags, start), flags);
}

int resume_command(const std::optional<std::string>& name, const RunFlags& flags) {
  const Clock::time_point start = Clock::now();
  fused::use_one_core();
  (void)find_device(flags.options.device);
  storage::Database database(flags.database, storage::Database::Access::kWrite);
  const storage::Sweep record = database.sweep(name);
  Sweep sweep = sweep_from_json(record.settings, flags.database.string(), flags.overrides);
  if (sweep.name != record.name) {
    throw InputError("--set name: a stored sweep cannot be renamed.\nTo start a new one, use `hfta-tune run`.");
  }
  check_runnable(sweep);
  if (sweep.own_model) sweep.own_model = find_model(sweep, database, flags);
  const bool is_given_data =
      sweep.data->path != record.data.relative_path ||
      std::ranges::any_of(flags.overrides, [](const std::string& text) { return text.starts_with("data.path="); });
  const Dataset dataset = is_given_data ? Dataset(*sweep.data) : find_data(*sweep.data, record, database);
  introduce_data(sweep, dataset);
  if (sweep.own_model) sweep.own_model->fingerprint = fingerprint_model(sweep, dataset);
  const Machine machine = claim_machine_aloud(flags.options, dataset);
  // Here every change of a setting comes from a --set, which is explicit enough.
  return conclude(go_on(database, record, sweep, dataset, machine, flags, Allowance::kExtensions, start), flags);
}

}  // namespace hfta::tuner
