#include "tuner/train/placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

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
          "--device {}: \"{}\" is not a GPU.\nWrite a list like cuda:0,cuda:1. For several processes on the CPU, use "
          "--workers N.",
          list, name));
    }
    devices.push_back(choose_device(name, gpus));
    if (std::ranges::count(devices, devices.back()) > 1) {
      throw InputError(
          fmt::format("--device {}: {} is repeated.\nOne array fills a GPU, so name each once.", list, name));
    }
  }
  return devices;
}

Placement on_slurm(const RunOptions& options, const SlurmSettings& slurm) {
  if (options.workers > 0) {
    throw InputError(
        "--workers is for this machine, and cannot go with --executor slurm.\n"
        "Set slurm.max_jobs, and slurm.cpus or slurm.gpus for each job. Or give --executor local.");
  }
  if (options.device != "auto" && (options.device != "cpu" || slurm.gpus > 0)) {
    throw InputError(
        fmt::format("--device {} is for this machine, and cannot go with --executor slurm.\n"
                    "Set slurm.gpus, the GPUs of each job. Or give --executor local.",
                    options.device));
  }
  return {.devices = slurm.gpus > 0 ? first_gpus(slurm.gpus) : cores(slurm.cores()), .slurm = slurm};
}

}  // namespace

Placement place_workers(const RunOptions& options, const SlurmSettings& slurm, const Gpus& gpus) {
  if (options.executor == "slurm") return on_slurm(options, slurm);
  if (options.workers > 0) {
    if (options.device == "auto" || options.device == "cpu") return {.devices = cores(options.workers)};
    throw InputError(fmt::format(
        "--workers is for the CPU, and cannot go with --device {}.\nFor a worker on each GPU, use --device all or a "
        "list like cuda:0,cuda:1.",
        options.device));
  }
  if (options.device.find(',') != std::string::npos) return {.devices = listed_gpus(options.device, gpus)};
  (void)choose_device(options.device, gpus);
  return {.devices = first_gpus(options.device == "all" ? gpus.count : 0)};
}

void check_devices(const RunOptions& options) { (void)place_workers(options, {}, find_gpus(options.device)); }

}  // namespace hfta::tuner
