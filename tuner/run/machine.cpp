#include "tuner/run/machine.h"

#include <fmt/format.h>

#include <algorithm>

#include "fused/cuda/memory.h"
#include "fused/memory/allocator.h"
#include "fused/memory/host.h"
#include "tuner/data/arrays/shared_bytes.h"
#include "tuner/input/error.h"
#include "tuner/input/numbers.h"
#include "tuner/run/device.h"

namespace hfta::tuner {
namespace {

constexpr int64_t kMib = 1 << 20;
// What training the smallest model takes: LibTorch's code on the host, and cuBLAS's workspaces on a GPU.
constexpr int64_t kToTrainOnCpu = 64 * kMib;
constexpr int64_t kToTrainOnGpu = 256 * kMib;

int64_t percent_of(int64_t bytes, int64_t percent) { return bytes / 100 * percent; }

void check_room(const RunOptions& options, int64_t needed, std::string_view for_what) {
  if (!options.memory || *options.memory >= needed) return;
  // With some to spare, since no two processes are just the same size.
  throw InputError(fmt::format("--memory: {} is too little for {}.\nGive at least {}MiB.", bytes_text(*options.memory),
                               for_what, needed / kMib + 4));
}

Machine claim_cpu(const RunOptions& options, const Dataset& dataset, int64_t host_memory) {
  const int64_t memory = options.memory.value_or(host_memory);
  if (options.owns_process) fused::limit_host_memory(memory);
  const int64_t taken = fused::resident_memory().total() + dataset.bytes(c10::kCPU) + kToTrainOnCpu;
  check_room(options, std::max(taken, fused::peak_resident_memory()), "the program and its data");
  return {.memory = memory,
          .for_one_array = memory / 4,
          .for_all_arrays = memory - taken,
          .for_unsaved_state = memory / 32};
}

Machine claim_gpu(c10::Device device, const RunOptions& options, const Dataset& dataset, int64_t host_memory) {
  check_room(options, kToTrainOnGpu, "a GPU's libraries");
  // CUDA itself takes more as it loads kernels and makes graphs.
  const int64_t usable = percent_of(fused::cuda::usable_bytes(device), 90);
  const int64_t memory = std::min(usable, options.memory.value_or(usable));
  if (options.owns_process) {
    fused::cuda::limit_memory(device, memory);
    fused::limit_host_memory(host_memory);
  }
  const bool prefetches = dataset.bytes(device) > memory / 2;
  const int64_t left = memory - (prefetches ? 0 : dataset.bytes(device));
  return {.device = device,
          .prefetches = prefetches,
          .adapts_widths = true,
          .memory = memory,
          .for_one_array = std::max(percent_of(left - kToTrainOnGpu, 85), left / 4),
          .for_all_arrays = left,
          .for_unsaved_state = host_memory / 32};
}

}  // namespace

Machine claim_machine(const RunOptions& options, const Dataset& dataset) {
  const c10::Device device = find_device(options.device);
  fused::set_mapped_data(mapped_bytes());
  const int64_t host_memory = percent_of(fused::host_memory(), 85);
  return device.is_cpu() ? claim_cpu(options, dataset, host_memory) : claim_gpu(device, options, dataset, host_memory);
}

}  // namespace hfta::tuner
