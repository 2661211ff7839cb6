#include "tuner/study/serve.h"

#include <fmt/format.h>

#include <algorithm>

#include "fused/core/errors.h"
#include "tuner/base/interrupt.h"
#include "tuner/base/numbers.h"
#include "tuner/cluster/slurm/batch_job.h"
#include "tuner/cluster/worker.h"
#include "tuner/cluster/worker_pool.h"
#include "tuner/study/executors.h"
#include "tuner/study/startup.h"
#include "tuner/task/own_task.h"
#include "tuner/train/device_fault.h"

namespace hfta::tuner {
namespace {

Problem problem_for_worker(const Exchange& exchange, int64_t rank, StudyOptions given,
                           const PayloadReader& read_payload) {
  const Setup setup = exchange.setup();
  if (read_payload) std::tie(given.model, given.data) = read_payload(exchange.payload_file());
  const Sweep stored = sweep_from_json(setup.settings, "the workers' settings");
  Sweep sweep = stored;
  if (const std::optional<OwnModel>& model = stored.own_model) {
    if (!given.model && (model->file.empty() || !given.load_model)) {
      throw std::runtime_error("its program does not have " + model->name + ".");
    }
    sweep.own_model = given.model ? *given.model : given.load_model(model->file, model->name);
  }
  if (const std::string build = build_id(); build != setup.build) {
    throw std::runtime_error(
        fmt::format("its build of hfta-tune, {}, is not the coordinator's, {}.", build, setup.build));
  }
  const Dataset dataset = load_data(sweep, given.data);
  if (dataset.fingerprint() != setup.data_fingerprint) {
    throw std::runtime_error(fmt::format("{} does not hold the data that the coordinator read.",
                                         sweep.data->path.empty() ? "its copy" : sweep.data->path.string()));
  }
  if (stored.own_model && !inspect_in_worker(stored, sweep, dataset)) {
    throw std::runtime_error(fmt::format("{} is not the model that the coordinator has. Was its code edited since?",
                                         stored.own_model->name));
  }
  const RunOptions options{
      .device = setup.devices.at(rank),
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

int run_worker(const std::vector<std::string>& words, const StudyOptions& options, const PayloadReader& read_payload) {
  const Exchange exchange(words[1], words[2]);
  const int64_t rank = whole_number(words[4]).value_or(-1);
  const std::shared_ptr<Heartbeat> heartbeat = map_heartbeat(static_cast<int>(whole_number(words[5]).value_or(-1)));
  try {
    fused::use_one_core();
    Problem problem = problem_for_worker(exchange, rank, options, read_payload);
    catch_interrupts();
    work(problem, exchange, words[3], rank, *heartbeat);
    return 0;
  } catch (const std::exception& error) {
    heartbeat->set_error(fused::message_of(error));
    return 1;
  }
}

}  // namespace

std::optional<int> serve(const std::vector<std::string>& words, const StudyOptions& options,
                         const PayloadReader& read_payload) {
  if (words.size() == 6 && words[0] == kWorkerFlag) return run_worker(words, options, read_payload);
  if (words.size() != 3 || words[0] != kBatchJobFlag) return std::nullopt;
  run_batch_job(Exchange(words[1], words[2]), worker_program(options));
  return 0;
}

}  // namespace hfta::tuner
