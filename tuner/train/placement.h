#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "tuner/sweep/slurm_settings.h"
#include "tuner/train/options.h"

namespace hfta::tuner {

// The CUDA devices of a machine.
struct Gpus {
  bool are_supported = false;  // By kernels of our own, in this build.
  int64_t count = 0;
};

// The device that the setting names, as PyTorch spells it. `auto` is the first GPU if we have kernels for it, and `all`
// is the first of them.
// Throws InputError for a device that is misspelt or absent.
[[nodiscard]] c10::Device choose_device(const std::string& name, const Gpus& gpus);

// Those of this machine. For the name "cpu" it does not look, which would load a GPU's driver.
[[nodiscard]] Gpus find_gpus(const std::string& name);

// `choose_device`, on this machine.
[[nodiscard]] c10::Device find_device(const std::string& name);

// Where a sweep's worker processes are. With none, it trains in its own process.
struct Placement {
  std::vector<c10::Device> devices;  // Of each worker on this machine, or in each Slurm job.
  std::optional<SlurmSettings> slurm;

  [[nodiscard]] int64_t count() const { return std::ssize(devices) * (slurm ? slurm->max_jobs : 1); }
  [[nodiscard]] bool on_gpus() const { return !devices.empty() && !devices.front().is_cpu(); }
};

// From the options' device, workers and executor. Throws InputError if they disagree, or name a device that is absent.
[[nodiscard]] Placement place_workers(const RunOptions& options, const SlurmSettings& slurm, const Gpus& gpus);

// Throws as that would on this machine, before the sweep is known.
void check_devices(const RunOptions& options);

}  // namespace hfta::tuner
