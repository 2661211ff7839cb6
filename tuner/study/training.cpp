// Study::train.
#include <fmt/format.h>

#include <algorithm>

#include "tuner/base/console.h"
#include "tuner/base/error.h"
#include "tuner/base/interrupt.h"
#include "tuner/base/numbers.h"
#include "tuner/cluster/slurm/batch_job.h"
#include "tuner/coordinate/coordinator.h"
#include "tuner/coordinate/wave_planner.h"
#include "tuner/study/conclusion.h"
#include "tuner/study/executors.h"
#include "tuner/study/refit.h"
#include "tuner/study/stored_sweep.h"
#include "tuner/study/study.h"
#include "tuner/task/own_task.h"
#include "tuner/train/device_fault.h"

namespace hfta::tuner {
namespace {

using Clock = std::chrono::steady_clock;

// Fills in the options that were left out from the record, and records those that were given.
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

class ClientScheduler final : public search::Scheduler {
 public:
  ClientScheduler(const search::Settings& settings, const storage::Results& results, const StudyOptions& options)
      : settings_(settings), results_(results), options_(options) {}

  search::Decision decide(std::span<const search::Trial> trials) override {
    search::Decision decision = options_.decide(results_);
    for (int64_t number = std::ssize(trials); search::Trial& trial : decision.add) {
      trial.number = number++;
      trial.params.merge(search::draw(settings_.space, 0));
      trial.max_epochs = search::max_epochs(settings_, trial.params);
    }
    return decision;
  }

 private:
  const search::Settings& settings_;
  const storage::Results& results_;
  const StudyOptions& options_;
};

// Its folder stays, since another copy of the database may need files there.
void remove_stored(storage::Database& database, const storage::Sweep& record) {
  storage::Writer writer(database, record);
  const storage::Results results = database.results(writer.sweep_id());
  const std::filesystem::path folder = database.checkpoint_folder(results.sweep);
  if (has_batch_script(Exchange(folder))) {
    throw InputError(
        fmt::format("the sweep \"{}\" has jobs on Slurm, so it was not replaced.\nGo on with {} to cancel them.",
                    record.name, spell("executor", "local")));
  }
  writer.transaction([&] { writer.remove_sweep(); });
  std::error_code ignored;
  if (const std::filesystem::path model = results.sweep.conclusion.model_file; !model.empty()) {
    std::filesystem::remove(folder / model.filename(), ignored);
  }
  for (const std::vector<storage::Run>& runs : results.runs) {
    for (const storage::Run& run : runs) {
      if (!run.checkpoint.empty())
        std::filesystem::remove(folder / std::filesystem::path(run.checkpoint).filename(), ignored);
    }
  }
}

// Locks the stored sweep named `wanted.name`, after adding `record` if there is none, and trains what is left of it.
// `seconds_spent` before `start` count against the sweep's time limit.
Outcome train_on(storage::Database& database, storage::Sweep record, const Sweep& wanted, const Dataset& dataset,
                 const Machine& machine, const StudyOptions& options, AllowedChanges allowed, Clock::time_point start,
                 double seconds_spent = 0) {
  if (options.run.owns_process) catch_interrupts();
  storage::Writer writer(database, record);
  record = database.sweep(wanted.name);  // As it is now that nobody else can change it.
  const Sweep sweep = reconcile(record, wanted, dataset, allowed, options.database.string());
  record_settings(record, sweep, database);
  Sweep limited = sweep;
  if (limited.time_limit) limited.time_limit = std::max(*limited.time_limit - seconds_spent, 1e-3);
  const RunOptions run_options = settle_options(options.run, record);
  Problem problem(std::move(limited), dataset, run_options, machine);
  writer.transaction([&] { writer.update_sweep(record); });

  // The winner is tested and checked from its kept weights.
  const bool needs_winner = dataset.has_test() || sweep.own_model;
  Ledger ledger(database, writer,
                std::max<int64_t>({sweep.checkpoints.keep, needs_winner ? 1 : 0, ensemble_candidates(sweep)}));
  const int64_t retried = options.retry_failed ? reset_failed_trials(ledger) : 0;
  if (options.retry_failed) say(fmt::format("Trying {} again.", counted(retried, "failed trial")));
  if ((retried > 0 || !record.finished) && record.conclusion != storage::Conclusion()) ledger.set_conclusion({});
  if (retried > 0) ledger.commit(record.seconds, false);
  if (!ledger.results().trials.empty() && !ledger.results().sweep.finished) {
    say(fmt::format("Going on with the sweep \"{}\", in which {} ended.", sweep.name,
                    counted(ledger.ended(), "trial")));
  }

  if (const int64_t stored = std::ssize(ledger.results().trials); stored > sweep.search.run_cap.value_or(stored)) {
    say(fmt::format("note: the sweep already has {} trials, which is more than run_cap. They all stay.", stored));
  }

  const int64_t ended_before = ledger.ended();
  if (options.on_epoch) ledger.listen(options.on_epoch);
  const std::unique_ptr<search::Scheduler> scheduler =
      options.decide ? std::make_unique<ClientScheduler>(sweep.search, ledger.results(), options)
                     : scheduler_for(problem);
  const TrainingStats stats = coordinate(problem, ledger, *scheduler,
                                         *start_executor(problem, record, writer, ledger.folder(), options), start);
  if (stats.arrays > 0) {
    const double seconds = std::chrono::duration<double>(Clock::now() - start).count();
    say(stats_text(stats, problem.training_device(), problem.threads(), seconds));
  } else if (stats.ending == Ending::kFinished && ledger.ended() == ended_before) {
    say(fmt::format("The sweep \"{}\" is finished: there is nothing to train.", sweep.name));
  }
  Ending ending = stats.ending;
  if (ending == Ending::kFinished || ending == Ending::kOutOfTime) {
    const Clock::time_point trained = Clock::now();
    try {
      conclude_table(problem, dataset, run_options, ledger);
    } catch (const RefitInterrupted&) {
      ending = Ending::kInterrupted;
    }
    const storage::Sweep& stored = ledger.results().sweep;
    if (ledger.has_changes()) {
      ledger.commit(stored.seconds + std::chrono::duration<double>(Clock::now() - trained).count(), stored.finished);
    }
  }
  return {ending, sweep, dataset, ledger.results(), ledger.folder()};
}

// A new process can use a GPU that this one has lost, and workers find the trial at fault by themselves. But a client
// that we run inside may have no way to start a worker.
Machine machine_after_loss(const DeviceLost& lost, c10::Device gpu, Sweep sweep, const Dataset& dataset,
                           const RunOptions& options) {
  try {
    if (sweep.own_model) inspect_model(sweep, dataset);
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

}  // namespace

Outcome Study::train(const Dataset& dataset, const Machine& machine) {
  // With stored settings, every change comes from an override, which is consent enough.
  const AllowedChanges allowed = record_           ? AllowedChanges::kExtensions
                                 : options_.extend ? AllowedChanges::kExtensionsAndCode
                                                   : AllowedChanges::kNothing;
  if (!database_)
    database_ = std::make_unique<storage::Database>(options_.database, storage::Database::Access::kCreate);
  storage::Sweep record = record_ ? *record_ : new_record(sweep_, dataset, *database_);
  settle_options(options_.run, record);  // A new sweep has them from its first transaction.
  if (options_.replace) remove_stored(*database_, record);
  try {
    return train_on(*database_, record, sweep_, dataset, machine, options_, allowed, start_);
  } catch (const DeviceLost& lost) {
    const Machine other = machine_after_loss(lost, machine.device, sweep_, dataset, options_.run);
    options_.retry_failed = false;
    return train_on(*database_, record, sweep_, dataset, other, options_, allowed, Clock::now(),
                    std::chrono::duration<double>(Clock::now() - start_).count());
  }
}

}  // namespace hfta::tuner
