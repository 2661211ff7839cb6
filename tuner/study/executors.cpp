#include "tuner/study/executors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "common/spelling.h"
#include "search/random.h"
#include "storage/database.h"
#include "tuner/base/console.h"
#include "tuner/cluster/dispatcher.h"
#include "tuner/cluster/leftover_reports.h"
#include "tuner/cluster/slurm/batch_job.h"
#include "tuner/cluster/slurm/slurm_launcher.h"
#include "tuner/cluster/worker.h"
#include "tuner/cluster/worker_pool.h"
#include "tuner/train/thread_pool.h"

namespace hfta::tuner {
namespace {

constexpr double kDefaultHangSeconds = 600;

Sweep with_absolute_paths(Sweep sweep) {
  if (!sweep.data->path.empty()) sweep.data->path = std::filesystem::absolute(sweep.data->path);
  if (sweep.own_model && !sweep.own_model->file.empty()) {
    sweep.own_model->file = std::filesystem::absolute(sweep.own_model->file).lexically_normal();
  }
  return sweep;
}

Setup setup_for(const Problem& problem, const storage::Sweep& record, const RunOptions& options) {
  const Machine& machine = problem.machine();
  Setup setup{.build = build_id(),
              .settings = to_json(with_absolute_paths(problem.sweep())),
              .data_fingerprint = record.data.fingerprint,
              .kernels = record.kernels,
              .host_memory = machine.for_workers,
              .gpu_memory = machine.workers.on_gpus() ? options.memory : std::nullopt,
              .hang_seconds = problem.sweep().hang_timeout.value_or(kDefaultHangSeconds)};
  for (const c10::Device device : machine.workers.devices) setup.devices.push_back(device.str());
  return setup;
}

// A hash of all that can change on a resume and would make a running worker or a queued job out of date.
std::string setup_id_of(const Setup& setup, const Sweep& sweep, const std::vector<std::string>& program) {
  const std::string text =
      fmt::format("{} {} {} {} {} {} {} {} {}", setup.build, setup.kernels, setup.devices, setup.gpu_memory.value_or(0),
                  setup.hang_seconds, sweep.checkpoints.interval, sweep.own_model ? sweep.own_model->fingerprint : "",
                  sbatch_options(sweep.slurm), program);
  return fmt::format("{:08x}", search::derive(0, text) >> 32);
}

// Cancels the Slurm jobs of a coordinator that was killed.
void dismiss_workers(const Exchange& exchange) {
  if (!has_batch_script(exchange)) return;
  cancel_slurm_jobs(exchange);
  remove_batch_script(exchange);
}

}  // namespace

void follow_slurm_jobs(const std::string& name, StudyOptions& options) {
  RunOptions& run = options.run;
  const bool says_where = run.executor || run.workers > 0 || (run.device != "auto" && run.device != "cpu");
  if (std::error_code ignored; says_where || !std::filesystem::exists(options.database, ignored)) return;
  try {
    const storage::Database database(options.database);
    if (!has_batch_script(Exchange(database.checkpoint_folder(database.sweep(name))))) return;
  } catch (const storage::Refusal&) {
    return;  // The sweep is new, or the command is about to say what is wrong.
  }
  say("note: the sweep was running on Slurm, so it goes on there. " + spell("executor", "local") +
      " would cancel its jobs.");
  run.executor = "slurm";
}

std::unique_ptr<Executor> start_executor(Problem& problem, const storage::Sweep& record, const storage::Writer& writer,
                                         const std::filesystem::path& folder, const StudyOptions& options) {
  const Placement& workers = problem.machine().workers;
  if (!workers.slurm) dismiss_workers(Exchange(folder));
  const int64_t most_unsaved = problem.machine().for_unsaved_state;
  const auto is_ours = [&writer] { return !writer.has_lost_sweep(); };
  if (workers.count() == 0) {
    return with_leftover_reports(Exchange(folder), std::make_unique<ThreadPool>(problem), most_unsaved, is_ours);
  }

  const std::vector<std::string> program = worker_program(options);
  const Setup setup = setup_for(problem, record, options.run);
  const Exchange exchange(folder, setup_id_of(setup, problem.sweep(), program));
  exchange.open(setup);
  if (options.write_payload) {
    namespace fs = std::filesystem;
    options.write_payload(exchange.payload_file());
    std::error_code has_no_modes;
    fs::permissions(exchange.payload_file(), fs::perms::all & ~fs::status(folder).permissions(),
                    fs::perm_options::remove, has_no_modes);
  }
  std::unique_ptr<Launcher> launcher;
  if (workers.slurm) {
    if (workers.on_gpus() && !find_gpus("auto").are_supported) {
      say("warning: slurm.gpus asks for GPUs, but this build has no CUDA, so the jobs will fail. See docs/gpu.md.");
    }
    launcher = std::make_unique<SlurmLauncher>(exchange, *workers.slurm, program);
  } else {
    for (const Claim& claim : exchange.claims()) exchange.give_back(claim);
    launcher = std::make_unique<WorkerPool>(exchange, "local", program);
    if (!record.finished) launcher->poll(0);  // They load while the first wave is planned.
  }
  return std::make_unique<Dispatcher>(exchange, std::move(launcher), most_unsaved, is_ours);
}

std::vector<std::string> worker_program(const StudyOptions& options) {
  if (!options.worker_command.empty()) return options.worker_command;
  return {std::filesystem::read_symlink("/proc/self/exe").string()};
}

}  // namespace hfta::tuner
