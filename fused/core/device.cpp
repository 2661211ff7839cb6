#include "fused/core/device.h"

#include <ATen/Parallel.h>
#include <c10/core/AutogradState.h>
#include <c10/core/DeviceGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <mutex>

#include "fused/core/tpu.h"

namespace hfta::fused {
namespace {

std::recursive_mutex device_mutex;

using Switch = at::Float32Precision;
using Op = at::Float32Op;

constexpr std::array kLeaves = {Op::MATMUL, Op::CONV, Op::RNN};

Switch get_switch(Op op, at::Float32Backend backend = at::Float32Backend::CUDA) {
  return at::globalContext().float32Precision(backend, op);
}

void set_switch(Op op, Switch setting, at::Float32Backend backend = at::Float32Backend::CUDA) {
  at::globalContext().setFloat32Precision(backend, op, setting);
}

// The getter gives what a leaf inherits, so this clears its parents meanwhile.
Switch own_setting_of(Op leaf) {
  const Switch root = get_switch(Op::ALL, at::Float32Backend::GENERIC);
  set_switch(Op::ALL, Switch::NONE, at::Float32Backend::GENERIC);
  const Switch parent = get_switch(Op::ALL);
  set_switch(Op::ALL, Switch::NONE);
  const Switch own = get_switch(leaf);
  set_switch(Op::ALL, parent);
  set_switch(Op::ALL, root, at::Float32Backend::GENERIC);
  return own;
}

// It changes cuDNN's leaves.
bool older_cudnn_switch() {
  const bool likely = get_switch(Op::CONV) == Switch::TF32;
  set_switch(Op::RNN, likely ? Switch::TF32 : Switch::IEEE);
  try {
    return at::globalContext().allowTF32CuDNN();
  } catch (const c10::Error&) {
    return !likely;
  }
}

}  // namespace

c10::Device with_index(c10::Device device) {
  return device.is_cpu() || device.has_index() ? device : c10::impl::VirtualGuardImpl(device.type()).getDevice();
}

c10::Stream current_stream(c10::Device device) { return c10::impl::VirtualGuardImpl(device.type()).getStream(device); }

int64_t count_devices(c10::DeviceType type) {
  // Where there is no GPU, torch.compile leaves a stand-in for CUDA's guard behind, which counts one.
  if (type == c10::kCUDA && !at::hasCUDA()) return 0;
  return c10::impl::hasDeviceGuardImpl(type) ? c10::impl::VirtualGuardImpl(type).deviceCount() : 0;
}

void use_one_core() {
  at::internal::lazy_init_num_threads();  // Or the first operator would undo the next line.
  at::set_num_threads(1);
}

Tf32Switches::Tf32Switches(bool allowed) {
  for (size_t i = 0; i < kLeaves.size(); ++i) {
    // Later versions start cuDNN's leaves at "TF32, unless a parent says otherwise", which no setter takes. Such a leaf
    // gets back whichever half of that is in force.
    const Switch own = own_setting_of(kLeaves[i]);
    leaves_before_[i] = own == get_switch(kLeaves[i]) ? own : Switch::NONE;
  }
  cudnn_before_ = older_cudnn_switch();
  at::globalContext().setAllowTF32CuDNN(allowed);  // `torch.backends.cudnn.flags` reads it, in a model's own code.
  for (const Op leaf : kLeaves) set_switch(leaf, allowed ? Switch::TF32 : Switch::IEEE);
}

Tf32Switches::~Tf32Switches() {
  at::globalContext().setAllowTF32CuDNN(cudnn_before_);
  for (size_t i = 0; i < kLeaves.size(); ++i) set_switch(kLeaves[i], leaves_before_[i]);
}

struct DeviceLock::Held {
  Held(c10::Device device, Precision precision) : current(device), switches(precision == Precision::kTf32) {}

  std::scoped_lock<std::recursive_mutex> lock{device_mutex};
  c10::DeviceGuard current;
  Tf32Switches switches;
  bool backward_threads = c10::AutogradState::get_tls_state().get_multithreading_enabled();
};

DeviceLock::DeviceLock(c10::Device device, Precision precision) {
  if (device.is_cpu()) return;
  mend_tpu_operators(device);
  held_ = std::make_unique<Held>(device, precision);
  c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
}

DeviceLock::~DeviceLock() {
  if (held_) c10::AutogradState::get_tls_state().set_multithreading_enabled(held_->backward_threads);
}

}  // namespace hfta::fused
