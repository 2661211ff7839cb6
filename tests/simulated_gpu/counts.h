#pragma once

#include <atomic>
#include <cstdint>

namespace hfta::simulated {

// What the host has asked of the devices. With HFTA_SIMULATED_GPU_COUNTS=FILE they lie in that file, as 64-bit
// integers, where they outlast the process and add up over its workers.
struct Counts {
  std::atomic<int64_t> launches;  // Of kernels, copies and graphs.
  std::atomic<int64_t> waits;     // Of the host for a device.
  std::atomic<int64_t> bytes_to_device, bytes_to_host;
  std::atomic<int64_t> most_queued;  // Launches that had yet to run at one time.
  std::atomic<int64_t> most_bytes;   // In tensors on one device at one time.
};

[[nodiscard]] Counts& counts();

inline void raise_to(std::atomic<int64_t>& most, int64_t value) {
  if (value > most) most = value;
}

}  // namespace hfta::simulated
