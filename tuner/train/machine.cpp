#include "tuner/train/machine.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "common/spelling.h"
#include "fused/core/allocator.h"
#include "fused/core/host.h"
#include "fused/registry.h"
#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/data/image/mapped_file.h"
#include "tuner/data/image/shared_bytes.h"

namespace hfta::tuner {
namespace {

constexpr int64_t kMib = 1 << 20;
// What training the smallest model takes: LibTorch's code on the host, and cuBLAS's workspaces on a GPU.
constexpr int64_t kToTrainOnCpu = 64 * kMib;
constexpr int64_t kToTrainOnGpu = 256 * kMib;
// What to plan for when only workers see the GPUs, or a device does not tell its memory. An array that is too wide for
// one is halved.
constexpr int64_t kUsualGpu = 16'384 * kMib;

int64_t percent_of(int64_t bytes, int64_t percent) { return bytes / 100 * percent; }

void check_room(const RunOptions& options, int64_t needed, std::string_view for_what) {
  if (!options.memory || *options.memory >= needed) return;
  // With some to spare, since no two processes are just the same size.
  throw InputError(fmt::format("{}: {} is too little for {}.\nGive at least {}MiB.", spell("memory"),
                               bytes_text(*options.memory), for_what, needed / kMib + 4));
}

Machine claim_cpu(const RunOptions& options, const Dataset& dataset, int64_t host_memory) {
  const int64_t memory = options.memory.value_or(host_memory);
  fused::limit_host_memory(memory);
  const int64_t taken = fused::resident_memory().total() + dataset.bytes(c10::kCPU) + kToTrainOnCpu;
  check_room(options, std::max(taken, options.owns_process ? fused::peak_resident_memory() : 0),
             "the program and its data");
  return {.memory = memory,
          .for_one_array = memory / 4,
          .for_all_arrays = memory - taken,
          .for_unsaved_state = memory / 32};
}

int64_t for_one_array_on_gpu(int64_t left) { return std::max(percent_of(left - kToTrainOnGpu, 85), left / 4); }

Machine claim_gpu(c10::Device device, const RunOptions& options, const Dataset& dataset, int64_t host_memory) {
  check_room(options, kToTrainOnGpu, "a GPU's libraries");
  // CUDA itself takes more as it loads kernels and makes graphs.
  const int64_t usable = percent_of(fused::driver_for(device).usable_bytes(device).value_or(kUsualGpu), 90);
  const int64_t memory = std::min(usable, options.memory.value_or(usable));
  if (options.owns_process) fused::driver_for(device).limit_memory(device, memory);
  fused::limit_host_memory(host_memory);
  const bool prefetches = dataset.bytes(device) > memory / 2;
  const int64_t left = memory - (prefetches ? 0 : dataset.bytes(device));
  return {.device = device,
          .prefetches = prefetches,
          .adapts_widths = true,
          .memory = memory,
          .for_one_array = for_one_array_on_gpu(left),
          .for_all_arrays = left,
          .for_resident_states = left / 10,
          .for_unsaved_state = host_memory / 32};
}

Machine claim_for_workers(Placement workers, RunOptions options, const Dataset& dataset, int64_t host_memory) {
  std::optional<int64_t> gpu_memory;
  if (workers.on_gpus()) {
    check_room(options, kToTrainOnGpu, "a GPU's libraries");
    gpu_memory = std::exchange(options.memory, std::nullopt).value_or(kUsualGpu);
  }
  Machine machine = claim_cpu(options, dataset, host_memory);
  const int64_t count = std::ssize(workers.devices);
  const int64_t each_needs = machine.memory - machine.for_all_arrays;
  machine.for_workers = workers.slurm ? percent_of(workers.slurm->memory.value_or(Machine::kNoLimit), 95)
                                      : machine.for_all_arrays - machine.for_unsaved_state;
  if (machine.for_workers / count < each_needs) {
    throw InputError(fmt::format(
        "there is too little memory for {}: each takes {} before it trains.\nUse fewer, or raise {}.",
        counted(count, "worker"), bytes_text(each_needs), workers.slurm ? "slurm.memory" : spell("memory")));
  }
  if (gpu_memory) {
    machine.adapts_widths = true;
    machine.for_one_array = for_one_array_on_gpu(*gpu_memory - std::min(dataset.bytes(c10::kCUDA), *gpu_memory / 2));
  } else {
    const int64_t share = workers.slurm ? machine.for_workers / count : machine.memory / (count + 1);
    machine.for_one_array = std::min(machine.for_one_array, share / 2);
  }
  machine.workers = std::move(workers);
  return machine;
}

bool trains_on_cpu(const RunOptions& options, const SlurmSettings& slurm) {
  const Placement workers = place_workers(options, slurm, find_gpus(options.device));
  return workers.count() > 0 ? !workers.on_gpus() : find_device(options.device).is_cpu();
}

}  // namespace

int64_t usable_host_memory() { return percent_of(fused::host_memory(), 85); }

Machine claim_machine(const RunOptions& options, const Dataset& dataset, const SlurmSettings& slurm) {
  Placement workers = place_workers(options, slurm, find_gpus(options.device));
  fused::set_mapped_data(mapped_bytes());
  const int64_t host_memory = options.host_memory.value_or(usable_host_memory());
  if (workers.count() > 0) return claim_for_workers(std::move(workers), options, dataset, host_memory);
  const c10::Device device = find_device(options.device);
  return device.is_cpu() ? claim_cpu(options, dataset, host_memory) : claim_gpu(device, options, dataset, host_memory);
}

Machine claim_cpu_instead(RunOptions options, const Dataset& dataset) {
  options.memory.reset();
  return claim_cpu(options, dataset, usable_host_memory());
}

Machine claim_for_a_worker(c10::Device gpu, const RunOptions& options, const Dataset& dataset) {
  return claim_for_workers({.devices = {gpu}}, options, dataset, usable_host_memory());
}

int64_t memory_to_read(const RunOptions& options, const SlurmSettings& slurm) {
  // A small table is read under any cap, so that `claim_machine` can say which cap would do.
  constexpr int64_t kAlways = 32 * kMib;
  const bool is_capped = options.memory && trains_on_cpu(options, slurm);
  const int64_t memory = is_capped ? *options.memory : usable_host_memory();
  return std::max(kAlways, memory - fused::host_memory_in_use());
}

}  // namespace hfta::tuner
