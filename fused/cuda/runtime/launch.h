#pragma once

#include <c10/core/Device.h>

#include <cstring>
#include <limits>

#include "fused/cuda/kernels/block.h"
#include "fused/cuda/runtime/launch_on_gpu.h"
#include "fused/cuda/runtime/runtime.h"

namespace hfta::fused::cuda {

template <typename Kernel>
void run_on_host(const Kernel& kernel) {
  typename Kernel::Shared shared;
  for (int index = 0; index < kernel.blocks(); ++index) {
    std::memset(&shared, 0xff, sizeof shared);  // NaNs, so that tests see a read of what was never written.
    kernel.run({index}, shared);
  }
}

// Starts a kernel (see kernels/block.h) on a GPU, or runs it on the CPU. Its pointers are into that device's memory.
template <typename Kernel>
void launch(c10::Device device, const Kernel& kernel) {
  if (device.is_cpu() || kernel.blocks() == 0) return run_on_host(kernel);
  TORCH_CHECK(kernel.blocks() <= std::numeric_limits<int>::max(),
              "an array is too large for one launch. Make it narrower.");
  runtime().launch(device, [kernel]([[maybe_unused]] void* stream) {
#if HFTA_CUDA
    return launch_on_gpu(kernel, static_cast<unsigned>(kernel.blocks()), stream);
#else
    run_on_host(kernel);  // The GPU is simulated.
    return 0;
#endif
  });
}

// Calls body(i) for i from 0 to `count`, in any order.
template <typename Body>
void for_each(c10::Device device, int64_t count, const Body& body) {
  launch(device, ForEach<Body>{count, body});
}

}  // namespace hfta::fused::cuda
