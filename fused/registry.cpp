#include "fused/registry.h"

#include "fused/cpu/backends.h"
#include "fused/cuda/backend.h"

namespace hfta::fused {
namespace {

const Backend& aten_backend() {
  static const Backend backend("aten");
  return backend;
}

const Driver* own_driver(c10::DeviceType type) { return type == c10::kCUDA ? cuda::find_driver() : nullptr; }

}  // namespace

std::vector<std::string> kernel_choices() {
  return {kAutoKernels, cpu::lanes_backend().name(), cpu::single_backend().name(), cpu::rows_backend().name(),
          aten_backend().name()};
}

Backends backends_for(c10::Device device, const std::string& kernels) {
  if (kernels == aten_backend().name()) return {&aten_backend()};
  if (!device.is_cpu()) return {has_own_driver(device.type()) ? &cuda::backend() : &aten_backend()};
  if (kernels == cuda::backend().name()) return {&cuda::backend()};
  Backends backends = {&cpu::lanes_backend(), &cpu::single_backend()};
  if (kernels != kAutoKernels) std::erase_if(backends, [&](const Backend* one) { return one->name() != kernels; });
  backends.push_back(&cpu::rows_backend());
  return backends;
}

bool has_own_driver(c10::DeviceType type) { return own_driver(type) != nullptr; }

const Driver& driver_for(c10::Device device) {
  static const Driver plain;
  return has_own_driver(device.type()) ? *own_driver(device.type()) : plain;
}

int64_t largest_pack(const std::string& backend) {
  for (const Backend* one : backends_for(c10::kCPU, kAutoKernels)) {
    if (one->name() == backend) return one->largest_pack();
  }
  return 0;
}

std::optional<std::string> lighter_backend(const std::string& backend, const std::string& kernels) {
  if (backend == kUnfused) return std::nullopt;
  if (largest_pack(backend) == 0) return kUnfused;
  return kernels == backend ? std::nullopt : std::optional(cpu::rows_backend().name());
}

}  // namespace hfta::fused
