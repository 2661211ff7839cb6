#pragma once

#include <cstdint>
#include <memory>

// LibTorch's CPU allocator, replaced by one that counts and has a limit.
namespace hfta::fused {

// From now on, making a tensor on the CPU throws c10::OutOfMemoryError if it would take the whole process's resident
// memory past `bytes`. Other allocations never fail for it, but they leave less room for tensors.
// Call it while no other thread uses LibTorch. It may be called again.
void limit_host_memory(int64_t bytes);

// The allocator stays, for the tensors that it has made.
void lift_host_memory_limit();

// The process's resident memory, once the C library has given its freed blocks back. It takes up to a few milliseconds.
[[nodiscard]] int64_t host_memory_in_use();

// What is left under that limit, which is vast if there is none. It takes as long.
[[nodiscard]] int64_t host_room();

// The bytes of the CPU tensors that were made since a limit was first set, and still exist.
[[nodiscard]] int64_t host_tensor_bytes();

// Counts the CPU tensors that this thread makes while the object exists, until they are freed in any thread.
// It counts nothing unless there is a limit. A thread has one at a time.
class HostTensorCount {
 public:
  HostTensorCount();
  HostTensorCount(const HostTensorCount&) = delete;
  HostTensorCount& operator=(const HostTensorCount&) = delete;
  ~HostTensorCount();

  [[nodiscard]] int64_t peak_bytes() const;

  struct Tally;

 private:
  std::shared_ptr<Tally> tally_;
};

}  // namespace hfta::fused
