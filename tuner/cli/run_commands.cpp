#include "tuner/cli/run_commands.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>

#include "fused/core/allocator.h"
#include "fused/core/host.h"
#include "storage/writer.h"
#include "tuner/base/console.h"
#include "tuner/base/error.h"
#include "tuner/base/interrupt.h"
#include "tuner/base/numbers.h"
#include "tuner/cli/conclusion.h"
#include "tuner/cli/executors.h"
#include "tuner/cli/inputs.h"
#include "tuner/coordinate/coordinator.h"
#include "tuner/coordinate/stored_sweep.h"
#include "tuner/task/examination.h"
#include "tuner/train/device_fault.h"

namespace hfta::tuner {
namespace {

using Clock = std::chrono::steady_clock;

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

// Takes the sweep named `wanted.name`, after adding `record` if there is none, and trains what is left of it.
// `seconds_spent` before `start` count against its time limit.
Outcome train_sweep(storage::Database& database, storage::Sweep record, const Sweep& wanted, const Dataset& dataset,
                    const Machine& machine, const RunFlags& flags, Allowance allowance, Clock::time_point start,
                    double seconds_spent = 0) {
  if (flags.options.owns_process) catch_interrupts();
  storage::Writer writer(database, record);
  record = database.sweep(wanted.name);  // As it is now that nobody else can change it.
  const Sweep sweep = reconcile(record, wanted, dataset, allowance, flags.database.string());
  record_settings(record, sweep, database);
  Sweep limited = sweep;
  if (limited.time_limit) limited.time_limit = std::max(*limited.time_limit - seconds_spent, 1e-3);
  Problem problem(std::move(limited), dataset, settle_options(flags.options, record), machine);
  writer.transaction([&] { writer.update_sweep(record); });

  // The winner is tested and checked from its kept weights.
  const bool needs_winner = dataset.has_test() || sweep.own_model;
  Ledger ledger(database, writer, std::max<int64_t>(sweep.checkpoints.keep, needs_winner ? 1 : 0));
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
  const Effort effort =
      coordinate(problem, ledger, start, start_executor(problem, record, writer, ledger.folder(), flags));
  if (effort.arrays > 0) {
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    say(effort_text(effort, problem.training_device(), problem.threads(), seconds));
  } else if (effort.ending == Ending::kFinished && ledger.ended() == ended_before) {
    say(fmt::format("The sweep \"{}\" is finished: there is nothing to train.", sweep.name));
  }
  return {effort.ending, sweep, ledger.results()};
}

// A new process can use a GPU that this one has lost, and workers find the trial at fault by themselves. A process that
// is not ours may have no way to start one.
Machine machine_after_loss(const DeviceLost& lost, c10::Device gpu, Sweep sweep, const Dataset& dataset,
                           const RunOptions& options) {
  try {
    if (sweep.own_model) examine_model(sweep, dataset);
  } catch (const InputError&) {  // It keeps tensors of its own on that GPU.
    throw std::runtime_error(fmt::format(
        "{}\nOnly a trial that is at fault is lost. Start the program again, and it goes on from the last checkpoints, "
        "in arrays half as wide.",
        lost.what()));
  }
  say(fmt::format("warning: {}\nThe sweep goes on {}.", lost.what(),
                  options.owns_process ? "in a worker process"
                                       : "on the CPU. To use the GPU again, stop it and start a new process"));
  return options.owns_process ? claim_for_a_worker(gpu, options, dataset) : claim_cpu_instead(options, dataset);
}

Outcome train_or_recover(storage::Database& database, const storage::Sweep& record, const Sweep& wanted,
                         const Dataset& dataset, const Machine& machine, RunFlags flags, Allowance allowance,
                         Clock::time_point start) {
  try {
    return train_sweep(database, record, wanted, dataset, machine, flags, allowance, start);
  } catch (const DeviceLost& lost) {
    const Machine other = machine_after_loss(lost, machine.device, wanted, dataset, flags.options);
    flags.retry_failed = false;
    return train_sweep(database, record, wanted, dataset, other, flags, allowance, Clock::now(),
                       std::chrono::duration<double>(Clock::now() - start).count());
  }
}

Machine get_ready(Sweep& sweep, const Dataset& dataset, const RunOptions& options) {
  introduce_data(sweep, dataset);
  if (sweep.own_model) {
    // The check of a GPU needs what this finds, so the limit that comes with the machine would be too late.
    fused::limit_host_memory(fused::resident_memory().total() + memory_to_read(options, sweep.slurm));
    examine_model(sweep, dataset);
  }
  return claim_machine_aloud(options, dataset, sweep);
}

}  // namespace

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
  say(fmt::format("Running {}, which the database names for the model {}.", file.string(), stored.name));
  return flags.load_model(file, stored.name);
}

Outcome run_sweep(Sweep sweep, const Dataset& dataset, const RunFlags& flags, Clock::time_point start) {
  const Machine machine = get_ready(sweep, dataset, flags.options);
  storage::Database database(flags.database, storage::Database::Access::kCreate);
  storage::Sweep record = new_record(sweep, dataset, database);
  settle_options(flags.options, record);  // Stored with the sweep from its first moment.
  return train_or_recover(database, record, sweep, dataset, machine, flags,
                          flags.extend ? Allowance::kExtensionsAndCode : Allowance::kNothing, start);
}

int run_command(const std::filesystem::path& file, RunFlags flags) {
  const Clock::time_point start = Clock::now();
  fused::use_one_core();
  check_devices(flags.options);
  Sweep sweep = read_sweep_aloud(file, flags);
  check_runnable(sweep);
  keep_stored_reading(sweep, flags.database);
  follow_slurm_jobs(sweep.name, flags);
  const Dataset dataset(*sweep.data);
  return conclude(run_sweep(sweep, dataset, flags, start), dataset, flags);
}

int resume_command(const std::optional<std::string>& name, RunFlags flags) {
  const Clock::time_point start = Clock::now();
  fused::use_one_core();
  check_devices(flags.options);
  storage::Database database(flags.database, storage::Database::Access::kWrite);
  const storage::Sweep record = database.sweep(name);
  Sweep sweep = sweep_from_json(record.settings, flags.database.string(), flags.overrides);
  if (sweep.name != record.name) {
    throw InputError("--set name: a stored sweep cannot be renamed.\nTo start a new one, use `hfta-tune run`.");
  }
  check_runnable(sweep);
  follow_slurm_jobs(sweep.name, flags);
  if (sweep.own_model) sweep.own_model = find_model(sweep, database, flags);
  sweep.data->memory = memory_to_read(flags.options, sweep.slurm);
  keep_stored_classes(*sweep.data, record);
  const bool is_given_data =
      sweep.data->path != record.data.relative_path ||
      std::ranges::any_of(flags.overrides, [](const std::string& text) { return text.starts_with("data.path="); });
  const Dataset dataset = is_given_data ? Dataset(*sweep.data) : find_data(*sweep.data, record, database);
  const Machine machine = get_ready(sweep, dataset, flags.options);
  // Here every change of a setting comes from a --set, which is explicit enough.
  return conclude(train_or_recover(database, record, sweep, dataset, machine, flags, Allowance::kExtensions, start),
                  dataset, flags);
}

}  // namespace hfta::tuner
