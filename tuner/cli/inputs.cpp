#include "tuner/cli/inputs.h"

#include "tuner/input/error.h"
#include "tuner/input/numbers.h"
#include "tuner/input/text.h"
#include "tuner/run/console.h"
#include "tuner/run/tasks.h"

namespace hfta::tuner {

void say_remarks(const Sweep& sweep) {
  for (const std::string& notice : sweep.notices) say("note: " + notice);
  for (const std::string& warning : sweep.warnings) say("warning: " + warning);
}

Sweep read_sweep_aloud(const std::filesystem::path& file, const RunFlags& flags) {
  Sweep sweep = flags.model ? parse_sweep_for(*flags.model, read_text(file), file, flags.overrides)
                            : read_sweep(file, flags.overrides, flags.load_model);
  if (sweep.data && sweep.data->path.empty()) {
    throw InputError(sweep.data->at() + "data has no path.\nAdd `data: {path: FILE.csv}`.");
  }
  say_remarks(sweep);
  return sweep;
}

void introduce_data(const Sweep& sweep, const Dataset& dataset) {
  say(dataset.description());
  for (const std::string& notice : dataset.notices()) say("note: " + notice);
  check_task(sweep, dataset.task());
  check_models(sweep, dataset.shape());
}

Machine claim_machine_aloud(const RunOptions& options, const Dataset& dataset) {
  const Machine machine = claim_machine(options, dataset);
  if (machine.device.is_cpu()) return machine;
  say("Using " + machine.device.str() + ", with up to " + bytes_text(machine.memory) + ". The data " +
      (machine.prefetches ? "would take over half of that, so it is prefetched from the host." : "stays on it."));
  return machine;
}

}  // namespace hfta::tuner
