#include "tuner/train/placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "common/spelling.h"
#include "tuner/base/error.h"

namespace hfta::tuner {
namespace {

std::vector<c10::Device> first_gpus(int64_t count) {
  std::vector<c10::Device> devices;
  for (int64_t index = 0; index < count; ++index)
    devices.emplace_back(c10::kCUDA, static_cast<c10::DeviceIndex>(index));
  return devices;
}

std::vector<c10::Device> cores(int64_t count) { return std::vector<c10::Device>(count, c10::kCPU); }

std::vector<c10::Device> listed_gpus(const std::string& list, const Gpus& gpus) {
  std::vector<c10::Device> devices;
  std::istringstream names(list + ",");
  for (std::string name; std::getline(names >> std::ws, name, ',');) {
    if (!name.starts_with("cuda:")) {
      throw InputError(fmt::format(
          "{}: \"{}\" is not a GPU.\nWrite a list like cuda:0,cuda:1. For several processes on the CPU, use {}.",
          spell("device", list), name, spell("workers", "N")));
    }
    devices.push_back(choose_device(name, gpus));
    if (std::ranges::count(devices, devices.back()) > 1) {
      throw InputError(
          fmt::format("{}: {} is repeated.\nOne array fills a GPU, so name each once.", spell("device", list), name));
    }
  }
  return devices;
}

Placement on_slurm(const RunOptions& options, const SlurmSettings& slurm) {
  const auto refuse = [](const std::string& local_option, const char* fix) {
    throw InputError(fmt::format("{} is for this machine, and cannot go with {}.\n{} Or give {}.", local_option,
                                 spell("executor", "slurm"), fix, spell("executor", "local")));
  };
  if (options.workers > 0) refuse(spell("workers"), "Set slurm.max_jobs, and slurm.cpus or slurm.gpus for each job.");
  if (options.device != "auto" && (options.device != "cpu" || slurm.gpus > 0)) {
    refuse(spell("device", options.device), "Set slurm.gpus, the GPUs of each job.");
  }
  return {.devices = slurm.gpus > 0 ? first_gpus(slurm.gpus) : cores(slurm.cores()), .slurm = slurm};
}

}  // namespace

Placement place_workers(const RunOptions& options, const SlurmSettings& slurm, const Gpus& gpus) {
  if (options.executor == "slurm") return on_slurm(options, slurm);
  if (options.workers > 0) {
    if (options.device == "auto" || options.device == "cpu") return {.devices = cores(options.workers)};
    throw InputError(fmt::format(
        "{} is for the CPU, and cannot go with {}.\nFor a worker on each GPU, use {} or a list like cuda:0,cuda:1.",
        spell("workers"), spell("device", options.device), spell("device", "all")));
  }
  if (options.device.find(',') != std::string::npos) return {.devices = listed_gpus(options.device, gpus)};
  (void)choose_device(options.device, gpus);
  return {.devices = first_gpus(options.device == "all" ? gpus.count : 0)};
}

void check_devices(const RunOptions& options) { (void)place_workers(options, {}, find_gpus(options.device)); }

}  // namespace hfta::tuner
