#pragma once

#include <c10/core/Allocator.h>
#include <c10/core/Stream.h>

#include "fused/cuda/runtime/runtime.h"

// The devices' memory. The host cannot touch it: that is a segmentation fault, as on a GPU. As in LibTorch's allocator
// for CUDA, a freed block goes at once to the next tensor of the stream that made it. New and freed blocks hold NaNs.
namespace hfta::simulated {

[[nodiscard]] c10::Allocator& device_allocator();

// While one exists, the memory can be read and written. They nest. Hold the lock.
class OpenMemory {
 public:
  OpenMemory();
  OpenMemory(const OpenMemory&) = delete;
  OpenMemory& operator=(const OpenMemory&) = delete;
  ~OpenMemory();
};

// The block is not used again until this stream is done with it.
void record_stream(const c10::DataPtr& data, c10::Stream stream);

// A pool keeps the blocks of some graphs, used or not, until it is dropped.
[[nodiscard]] int64_t new_pool();
void drop_pool(int64_t pool);

// HFTA_SIMULATED_GPU_MIB, or 4 GiB, for each device.
[[nodiscard]] int64_t capacity();
void set_limit(c10::Device device, int64_t bytes);
[[nodiscard]] fused::cuda::Runtime::Reserved& reserved(c10::Device device);
// Gives back the freed blocks, after a wait for the device.
void empty_cache(c10::Device device);

// Memory on the host that a device reads and writes when it gets to a copy, and not when the copy is asked for.
[[nodiscard]] c10::Allocator& pinned_allocator();
// What keeps the block alive, or null if the address is not pinned.
[[nodiscard]] std::shared_ptr<void> pinned_block(const void* address);

}  // namespace hfta::simulated
