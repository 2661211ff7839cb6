#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <limits>

#include "tuner/data/dataset.h"
#include "tuner/train/options.h"
#include "tuner/train/placement.h"

namespace hfta::tuner {

// What a sweep has to work with. The default is a CPU with no limit on memory.
struct Machine {
  static constexpr int64_t kNoLimit = std::numeric_limits<int64_t>::max();

  c10::Device device = c10::kCPU;
  bool prefetches = false;     // The data stays on the host, and comes to the device as it is needed.
  bool adapts_widths = false;  // Under `--width auto`, widths follow what earlier arrays measured.

  // Bytes.
  int64_t memory = kNoLimit;             // The device's limit.
  int64_t for_one_array = kNoLimit;      // What widths are planned for. On a CPU it depends on `memory` alone.
  int64_t for_all_arrays = kNoLimit;     // That train at once.
  int64_t for_resident_states = 0;       // On a GPU: see resident_states.h.
  int64_t for_unsaved_state = kNoLimit;  // On the host: copies of runs that wait for the disk.
  int64_t for_workers = kNoLimit;        // On the host: all the worker processes here, or in one Slurm job.

  Placement workers;  // With any, `device` is the CPU, and `for_one_array` is for theirs.
};

// What a sweep takes at most, unless it is told otherwise.
[[nodiscard]] int64_t usable_host_memory();

// Finds the device and, in a process of our own, puts a lasting limit on its memory and on the host's. Throws
// InputError if the device is absent, or if `--memory` leaves no room to train.
[[nodiscard]] Machine claim_machine(const RunOptions& options, const Dataset& dataset, const SlurmSettings& slurm = {});

// For a process that cannot use its GPU: the CPU, to which the GPU's `--memory` does not apply, or a worker on that
// GPU.
[[nodiscard]] Machine claim_cpu_instead(RunOptions options, const Dataset& dataset);
[[nodiscard]] Machine claim_for_a_worker(c10::Device gpu, const RunOptions& options, const Dataset& dataset);

// The bytes that reading a table may take: see DataSettings::memory.
[[nodiscard]] int64_t memory_to_read(const RunOptions& options, const SlurmSettings& slurm = {});

}  // namespace hfta::tuner
