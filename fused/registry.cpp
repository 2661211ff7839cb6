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
  return {kAutoKernels, cpu::lanes_backend().name(), cpu::rows_backend().name(), aten_backend().name()};
}

Backends backends_for(c10::Device device, const std::string& kernels) {
  if (kernels == aten_backend().name()) return {&aten_backend()};
  if (!device.is_cpu()) return {has_own_driver(device.type()) ? &cuda::backend() : &aten_backend()};
  if (kernels == cuda::backend().name()) return {&cuda::backend()};
  if (kernels == cpu::rows_backend().name()) return {&cpu::rows_backend()};
  return {&cpu::lanes_backend(), &cpu::rows_backend()};
}

bool has_own_driver(c10::DeviceType type) { return own_driver(type) != nullptr; }

const Driver& driver_for(c10::Device device) {
  static const Driver plain;
  return has_own_driver(device.type()) ? *own_driver(device.type()) : plain;
}

int64_t largest_pack(const std::string& backend) {
  return backend == cpu::lanes_backend().name() ? cpu::lanes_backend().largest_pack() : 0;
}

std::optional<std::string> lighter_backend(const std::string& backend, const std::string& kernels) {
  if (backend == kUnfused) return std::nullopt;
  if (largest_pack(backend) == 0) return kUnfused;
  return kernels == backend ? std::nullopt : std::optional(cpu::rows_backend().name());
}

}  // namespace hfta::fused
