#include "tuner/train/device.h"

#include <fmt/format.h>

#include <optional>

#include "common/spelling.h"
#include "fused/core/device.h"
#include "fused/registry.h"
#include "tuner/base/error.h"

namespace hfta::tuner {
namespace {

// With a number, which is 0 if the name has none.
std::optional<c10::Device> parse_device(const std::string& name) {
  try {
    const c10::Device device(name == "auto" || name == "all" ? "cuda" : name);
    if (device.is_cpu() || device.is_meta()) return std::nullopt;
    return c10::Device(device.type(), std::max<c10::DeviceIndex>(device.index(), 0));
  } catch (const c10::Error&) {
    return std::nullopt;
  }
}

}  // namespace

c10::Device choose_device(const std::string& name, const Gpus& gpus) {
  if (name == "cpu" || (name == "auto" && (gpus.count == 0 || !gpus.are_supported))) return c10::kCPU;
  const std::optional<c10::Device> device = parse_device(name);
  if (!device) {
    throw InputError(
        fmt::format("{}: \"{}\" is not a device.\nUse auto, cpu, cuda, cuda:N, or another of PyTorch's, such as xpu.",
                    spell("device"), name));
  }
  const std::string type = c10::DeviceTypeName(device->type(), /*lower_case=*/true);
  const int64_t count = device->is_cuda() ? gpus.count : fused::count_devices(device->type());
  if (count == 0) {
    const std::string why = !device->is_cuda() ? "this PyTorch finds no " + type + " device.\nUse one that does"
                            : gpus.are_supported
                                ? "no GPU was found.\nCheck `nvidia-smi` and CUDA_VISIBLE_DEVICES"
                                : "this build has no CUDA.\nBuild it with nvcc and a LibTorch for CUDA";
    throw InputError(fmt::format("{}: {}, or use {}.", spell("device", name), why, spell("device", "cpu")));
  }
  if (device->index() >= count)
    throw InputError(fmt::format("{}: the last GPU here is {}:{}.", spell("device", name), type, count - 1));
  return *device;
}

Gpus find_gpus(const std::string& name) {
  if (name == "cpu") return {};
  return {.are_supported = fused::has_own_driver(c10::kCUDA), .count = fused::count_devices(c10::kCUDA)};
}

c10::Device find_device(const std::string& name) { return choose_device(name, find_gpus(name)); }

}  // namespace hfta::tuner
