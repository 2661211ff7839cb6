#pragma once

#include <cstdint>

#include "fused/core/allocator.h"
#include "fused/core/host.h"

namespace hfta::tuner {

inline constexpr int64_t kMiB = 1 << 20;

// Leaves this process `room` more bytes, for as long as it exists. LibTorch's code takes memory as it is first used, so
// run the same work once before.
class MemoryLimit {
 public:
  explicit MemoryLimit(int64_t room) : bytes(fused::host_memory_in_use() + room) { fused::limit_host_memory(bytes); }
  MemoryLimit(const MemoryLimit&) = delete;
  MemoryLimit& operator=(const MemoryLimit&) = delete;
  ~MemoryLimit() { fused::limit_host_memory(fused::host_memory()); }

  int64_t bytes = 0;
};

}  // namespace hfta::tuner
