#include "tuner/cli/worker_commands.h"

#include <fmt/format.h>

#include <algorithm>

#include "fused/core/errors.h"
#include "tuner/base/interrupt.h"
#include "tuner/cli/executors.h"
#include "tuner/cli/flags.h"
#include "tuner/cluster/crew.h"
#include "tuner/cluster/slurm/batch_job.h"
#include "tuner/cluster/worker.h"
#include "tuner/task/examination.h"
#include "tuner/train/device_fault.h"

namespace hfta::tuner {
namespace {

OwnModel model_for_worker(const OwnModel& stored, const RunFlags& flags) {
  if (flags.model) return *flags.model;
  if (stored.file.empty() || !flags.load_model)
    throw std::runtime_error("its program does not have " + stored.name + ".");
  return flags.load_model(stored.file, stored.name);
}

Problem problem_for_worker(const Exchange& exchange, int64_t place, const RunFlags& flags,
                           const ParcelReader& read_parcel) {
  const Setup setup = exchange.setup();
  const Parcel parcel = read_parcel ? read_parcel(exchange.parcel_file()) : Parcel();
  const Sweep stored = sweep_from_json(setup.settings, "the workers' settings");
  Sweep sweep = stored;
  if (stored.own_model) sweep.own_model = read_parcel ? parcel.model : model_for_worker(*stored.own_model, flags);
  if (const std::string build = build_id(); build != setup.build) {
    throw std::runtime_error(
        fmt::format("its build of hfta-tune, {}, is not the coordinator's, {}.", build, setup.build));
  }
  const Dataset dataset = read_parcel ? parcel.data(sweep) : Dataset(*sweep.data);
  if (dataset.fingerprint() != setup.data_fingerprint) {
    throw std::runtime_error(fmt::format("{} does not hold the data that the coordinator read.",
                                         sweep.data->path.empty() ? "its copy" : sweep.data->path.string()));
  }
  if (stored.own_model && !examine_in_worker(stored, sweep, dataset)) {
    throw std::runtime_error(fmt::format("{} is not the model that the coordinator has. Was its code edited since?",
                                         stored.own_model->name));
  }
  const RunOptions options{
      .device = setup.devices.at(place),
      .kernels = setup.kernels,
      .memory = setup.gpu_memory,
      .host_memory = std::min(setup.host_memory, usable_host_memory()) / std::ssize(setup.devices)};
  const Machine machine = claim_machine(options, dataset);
  if (machine.for_all_arrays <= 0) {
    throw std::runtime_error(fmt::format("its share of the memory, {}, is too little for the program and its data.",
                                         bytes_text(machine.memory)));
  }
  if (!machine.device.is_cpu()) {
    const std::string fault = find_device_fault(machine.device, sweep, dataset, options);
    if (!fault.empty()) throw std::runtime_error("its GPU failed a check of a few steps: " + fault + ".");
  }
  return {std::move(sweep), dataset, options, machine};
}

int be_worker(const std::vector<std::string>& words, const RunFlags& flags, const ParcelReader& read_parcel) {
  const Exchange exchange(words[1], words[2]);
  const int64_t place = flag_number(kWorkerFlag, words[4], 0);
  const std::shared_ptr<Vitals> vitals = map_vitals(static_cast<int>(flag_number(kWorkerFlag, words[5], 0)));
  try {
    fused::use_one_core();
    Problem problem = problem_for_worker(exchange, place, flags, read_parcel);
    catch_interrupts();
    work(problem, exchange, words[3], place, *vitals);
    return 0;
  } catch (const std::exception& error) {
    vitals->complain(fused::message_of(error));
    return 1;
  }
}

}  // namespace

std::optional<int> worker_command(const std::vector<std::string>& words, const RunFlags& flags,
                                  const ParcelReader& read_parcel) {
  if (words.size() == 6 && words[0] == kWorkerFlag) return be_worker(words, flags, read_parcel);
  if (words.size() != 3 || words[0] != kBatchJobFlag) return std::nullopt;
  run_batch_job(Exchange(words[1], words[2]), worker_program(flags));
  return 0;
}

}  // namespace hfta::tuner
