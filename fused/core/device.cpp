#include "fused/core/device.h"

#include <ATen/Parallel.h>
#include <c10/core/impl/VirtualGuardImpl.h>

namespace hfta::fused {

c10::Device with_index(c10::Device device) {
  return device.is_cpu() || device.has_index() ? device : c10::impl::VirtualGuardImpl(device.type()).getDevice();
}

c10::Stream current_stream(c10::Device device) { return c10::impl::VirtualGuardImpl(device.type()).getStream(device); }

int64_t count_devices(c10::DeviceType type) {
  return c10::impl::hasDeviceGuardImpl(type) ? c10::impl::VirtualGuardImpl(type).deviceCount() : 0;
}

void use_one_core() {
  at::internal::lazy_init_num_threads();  // Or the first operator would undo the next line.
  at::set_num_threads(1);
}

}  // namespace hfta::fused
