#pragma once

#include <c10/core/Device.h>

#include <memory>

#include "fused/core/precision.h"

namespace hfta::fused {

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
