#include "tuner/train/device.h"

#include <fmt/format.h>

#include <optional>

#include "fused/cuda/runtime.h"
#include "tuner/base/error.h"
#include "tuner/base/numbers.h"

namespace hfta::tuner {
namespace {

// N of "cuda:N", and 0 for "cuda".
std::optional<int64_t> cuda_index(std::string_view name) {
  if (name == "cuda") return 0;
  constexpr std::string_view kPrefix = "cuda:";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  const std::optional<int64_t> index = whole_number(name.substr(kPrefix.size()));
  return index >= 0 ? index : std::nullopt;
}

}  // namespace

c10::Device choose_device(const std::string& name, const Gpus& gpus) {
  if (name == "cpu" || (name == "auto" && gpus.count == 0)) return c10::kCPU;
  const std::optional<int64_t> index = name == "auto" || name == "all" ? 0 : cuda_index(name);
  if (!index) throw InputError(fmt::format("--device: \"{}\" is not a device.\nUse auto, cpu, cuda or cuda:N.", name));
  if (!gpus.are_supported) {
    throw InputError(fmt::format(
        "--device {}: this build has no CUDA.\nBuild it with nvcc and a LibTorch for CUDA, or use --device cpu.",
        name));
  }
  if (gpus.count == 0) {
    throw InputError(fmt::format(
        "--device {}: no GPU was found.\nCheck `nvidia-smi` and CUDA_VISIBLE_DEVICES, or use --device cpu.", name));
  }
  if (*index >= gpus.count) {
    throw InputError(fmt::format("--device {}: the last GPU here is cuda:{}.", name, gpus.count - 1));
  }
  return {c10::kCUDA, static_cast<c10::DeviceIndex>(*index)};
}

Gpus find_gpus(const std::string& name) {
  if (name == "cpu") return {};
  return {.are_supported = fused::cuda::is_built(), .count = fused::cuda::count_gpus()};
}

c10::Device find_device(const std::string& name) { return choose_device(name, find_gpus(name)); }

}  // namespace hfta::tuner
