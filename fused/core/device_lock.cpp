#include "fused/core/device_lock.h"

#include <c10/core/AutogradState.h>
#include <c10/core/DeviceGuard.h>

#include <mutex>

#include "fused/core/tf32.h"

namespace hfta::fused {
namespace {

std::recursive_mutex device_mutex;

}  // namespace

struct DeviceLock::Held {
  Held(c10::Device device, Precision precision) : current(device), switches(precision == Precision::kTf32) {}

  std::scoped_lock<std::recursive_mutex> lock{device_mutex};
  c10::DeviceGuard current;
  Tf32Switches switches;
  bool backward_threads = c10::AutogradState::get_tls_state().get_multithreading_enabled();
};

DeviceLock::DeviceLock(c10::Device device, Precision precision) {
  if (device.is_cpu()) return;
  held_ = std::make_unique<Held>(device, precision);
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

DeviceLock::~DeviceLock() {
  if (held_) c10::AutogradState::get_tls_state().set_multithreading_enabled(held_->backward_threads);
}

}  // namespace hfta::fused
