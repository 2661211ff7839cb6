#include "fused/backend/device_lock.h"

#include <c10/core/AutogradState.h>
#include <c10/core/DeviceGuard.h>

#include <mutex>

#include "fused/backend/tf32.h"

namespace hfta::fused::cuda {
namespace {

std::recursive_mutex gpu_turn;

}  // namespace

struct Turn::Held {
  Held(c10::Device device, Precision precision) : current(device), switches(precision == Precision::kTf32) {}

  std::scoped_lock<std::recursive_mutex> lock{gpu_turn};
  c10::DeviceGuard current;
  Tf32Switches switches;
  bool backward_threads = c10::AutogradState::get_tls_state().get_multithreading_enabled();
};

Turn::Turn(c10::Device device, Precision precision) {
  if (device.is_cpu()) return;
  held_ = std::make_unique<Held>(device, precision);
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

Turn::~Turn() {
  if (held_) c10::AutogradState::get_tls_state().set_multithreading_enabled(held_->backward_threads);
}

}  // namespace hfta::fused::cuda
