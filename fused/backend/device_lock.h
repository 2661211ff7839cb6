#pragma once

#include <c10/core/Device.h>

#include <memory>

#include "fused/core/precision.h"

namespace hfta::fused::cuda {

// One thread's turn to give a GPU work. LibTorch's TF32 switches, and our streams and the capture of a graph on them,
// belong to the whole process, so turns do not overlap; one thread may nest them. On a CPU a turn does nothing.
// During it, the device is the current one, TF32 is allowed only if `precision` asks, and backward passes run in this
// thread.
class Turn {
 public:
  Turn(c10::Device device, Precision precision);
  Turn(const Turn&) = delete;
  Turn& operator=(const Turn&) = delete;
  ~Turn();

 private:
  struct Held;
  std::unique_ptr<Held> held_;
};

}  // namespace hfta::fused::cuda
