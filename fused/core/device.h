#pragma once

#include <ATen/Context.h>
#include <c10/core/Device.h>
#include <c10/core/Stream.h>

#include <array>
#include <cstdint>
#include <memory>

#include "fused/core/recipe.h"

namespace hfta::fused {

// A GPU with no number is the current one.
[[nodiscard]] c10::Device with_index(c10::Device device);

[[nodiscard]] c10::Stream current_stream(c10::Device device);

// Whether copies to it are asynchronous, from pinned memory. A plug-in's device, such as a TPU, may have none.
[[nodiscard]] inline bool pins_for(c10::Device device) { return !device.is_cpu() && !device.is_privateuseone(); }

// Whether an operator is compiled anew for each offset at which a view starts, as on a TPU. Avoid views that move.
[[nodiscard]] inline bool compiles_each_offset(c10::Device device) { return device.is_privateuseone(); }

// How many devices of a type LibTorch can use. It may load their driver.
[[nodiscard]] int64_t count_devices(c10::DeviceType type);

// Call once in each thread that trains arrays beside other threads. It keeps LibTorch's operators in that thread, so
// that results do not depend on the number of threads.
void use_one_core();

// Allows or forbids TF32 in cuBLAS and cuDNN while it exists, and then leaves PyTorch's switches as they were.
// Those are a tree, `fp32_precision`, and beside it the older `allow_tf32`, whose getters throw if the two disagree.
class Tf32Switches {
 public:
  explicit Tf32Switches(bool allowed);
  Tf32Switches(const Tf32Switches&) = delete;
  Tf32Switches& operator=(const Tf32Switches&) = delete;
  ~Tf32Switches();

 private:
  std::array<at::Float32Precision, 3> leaves_before_{};
  bool cudnn_before_ = false;
};

// Held by the one thread that gives an accelerator work, because LibTorch's TF32 switches, and the streams on which
// steps are recorded, belong to the whole process. A thread may take it again. On a CPU it does nothing.
// While it is held, the device is the current one, TF32 is allowed only if `precision` asks, and backward passes run in
// this thread.
class DeviceLock {
 public:
  DeviceLock(c10::Device device, Precision precision);
  DeviceLock(const DeviceLock&) = delete;
  DeviceLock& operator=(const DeviceLock&) = delete;
  ~DeviceLock();

 private:
  struct Held;
  std::unique_ptr<Held> held_;
};

}  // namespace hfta::fused
