#include "tuner/train/placement.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "common/spelling.h"
#include "fused/core/device.h"
#include "fused/registry.h"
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

// A type, and a number, which is 0 if the name has none. LibTorch would let a large number wrap around.
std::optional<std::pair<c10::DeviceType, int>> parse_device(const std::string& name) {
  const size_t colon = std::min(name.find(':'), name.size());
  const std::string digits = colon < name.size() ? name.substr(colon + 1) : "0";
  if (digits.empty() || digits.size() > 9 || digits.find_first_not_of("0123456789") != std::string::npos) return {};
  try {
    const c10::Device device(name == "auto" || name == "all" ? "cuda" : name.substr(0, colon));
    if (device.is_cpu() || device.is_meta()) return std::nullopt;
    return std::pair(device.type(), std::stoi(digits));
  } catch (const c10::Error&) {
    return std::nullopt;
  }
}

}  // namespace

c10::Device choose_device(const std::string& name, const Gpus& gpus) {
  if (name == "cpu" || (name == "auto" && (gpus.count == 0 || !gpus.are_supported))) return c10::kCPU;
  const auto parsed = parse_device(name);
  if (!parsed && name.starts_with("tpu") && c10::get_privateuse1_backend() != "tpu") {
    throw InputError(fmt::format("{}: PyTorch finds no TPU.\nOn a machine that has one, install the package torch-tpu.",
                                 spell("device", name)));
  }
  if (!parsed) {
    throw InputError(
        fmt::format("{}: \"{}\" is not a device.\nUse auto, cpu, cuda, cuda:N, or another of PyTorch's, such as xpu.",
                    spell("device"), name));
  }
  const auto [kind, index] = *parsed;
  const std::string type = c10::DeviceTypeName(kind, /*lower_case=*/true);
  const int64_t count = kind == c10::kCUDA ? gpus.count : fused::count_devices(kind);
  if (count == 0) {
    const std::string why = kind != c10::kCUDA ? "this PyTorch finds no " + type + " device.\nUse one that does"
                            : gpus.are_supported
                                ? "no GPU was found.\nCheck `nvidia-smi` and CUDA_VISIBLE_DEVICES"
                                : "this build has no CUDA.\nBuild it with nvcc and a LibTorch for CUDA";
    throw InputError(fmt::format("{}: {}, or use {}.", spell("device", name), why, spell("device", "cpu")));
  }
  if (index >= count)
    throw InputError(fmt::format("{}: the last GPU here is {}:{}.", spell("device", name), type, count - 1));
  return {kind, static_cast<c10::DeviceIndex>(index)};
}

Gpus find_gpus(const std::string& name) {
  if (name == "cpu") return {};
  return {.are_supported = fused::has_own_driver(c10::kCUDA), .count = fused::count_devices(c10::kCUDA)};
}

c10::Device find_device(const std::string& name) { return choose_device(name, find_gpus(name)); }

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
