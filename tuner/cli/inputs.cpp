#include "tuner/cli/inputs.h"

#include "fused/core/errors.h"
#include "tuner/base/console.h"
#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/base/text.h"
#include "tuner/cli/default_sweep.h"
#include "tuner/task/tasks.h"
#include "tuner/train/device_fault.h"
#include "tuner/train/scoring.h"

namespace hfta::tuner {
namespace {

Sweep read_file_argument(const std::filesystem::path& file, const RunFlags& flags) {
  if (flags.model) return parse_sweep_for(*flags.model, read_text(file, kSweepFileLimit), file, all_overrides(flags));
  if (is_table_argument(file, flags)) return default_sweep(file, flags);
  return read_sweep(file, all_overrides(flags), flags.load_model);
}

}  // namespace

void say_remarks(const Sweep& sweep) {
  for (const std::string& notice : sweep.notices) say("note: " + notice);
  for (const std::string& warning : sweep.warnings) say("warning: " + warning);
}

Sweep read_sweep_aloud(const std::filesystem::path& file, const RunFlags& flags) {
  Sweep sweep = read_file_argument(file, flags);
  if (sweep.data && sweep.data->path.empty()) {
    throw InputError(sweep.data->at() + "data has no path.\nAdd `data: {path: FILE.csv}`.");
  }
  if (sweep.data) sweep.data->memory = memory_to_read(flags.options, sweep.slurm);
  say_remarks(sweep);
  return sweep;
}

void introduce_data(const Sweep& sweep, const Dataset& dataset) {
  say(dataset.description());
  for (const std::string& notice : dataset.notices()) say("note: " + notice);
  for (const std::string& warning : dataset.warnings()) say("warning: " + warning);
  check_task(sweep, dataset.task());
  for (const std::string& note : check_metrics(sweep, dataset)) say("note: " + note);
  check_models(sweep, dataset.shape());
}

Machine claim_machine_aloud(const RunOptions& options, const Dataset& dataset, const Sweep& sweep) {
  const bool has_workers = place_workers(options, sweep.slurm, find_gpus(options.device)).count() > 0;
  if (has_workers || find_device(options.device).is_cpu()) return claim_machine(options, dataset, sweep.slurm);

  const c10::Device gpu = find_device(options.device);
  std::string fault;
  try {
    Machine machine = claim_machine(options, dataset, sweep.slurm);
    if (fault = find_device_fault(gpu, sweep, dataset, options); fault.empty()) {
      say("Using " + gpu.str() + ", with up to " + bytes_text(machine.memory) + ". The data " +
          (machine.prefetches ? "would take over half of that, so it is prefetched from the host." : "stays on it."));
      return machine;
    }
  } catch (const c10::Error& error) {
    fault = fused::first_line_of(error);
  }
  const std::string cause = gpu.str() + " failed a check of a few steps: " + fault + ".";
  if (options.device != "auto") throw InputError(cause + "\nNothing was stored. Use another GPU, or --device cpu.");
  say("warning: " + cause + "\nSo the sweep trains on the CPU.");
  return claim_cpu_instead(options, dataset);
}

}  // namespace hfta::tuner
