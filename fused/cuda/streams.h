#pragma once

#include <c10/core/Device.h>
#include <c10/core/Event.h>

#include <functional>
#include <optional>

#include "fused/cuda/runtime.h"

// A few streams of our own on each GPU, beside the current one. Call these during a Turn. On a CPU, work runs at once.
namespace hfta::fused::cuda {

inline constexpr int kReplayStream = 0;
inline constexpr int kBranchStreams = Runtime::kOwnStreams - 1;  // They are numbered from 1.

[[nodiscard]] c10::Stream current_stream(c10::Device device);

// Runs `work` with one of our streams as the current one, after all that the current one has been given so far.
void fork(c10::Device device, int stream, const std::function<void()>& work);

// Makes the current stream wait for one of ours. It reports no error, since the next call to CUDA will.
void join(c10::Device device, int stream) noexcept;

// Keeps the host a few steps ahead of the GPU at most. CUDA would queue a thousand, and Ctrl-C would wait for them all.
class Pacer {
 public:
  // Call it after each step.
  void note_step(c10::Device device);

 private:
  int64_t steps_ = 0;
  std::optional<c10::Event> earlier_;
};

}  // namespace hfta::fused::cuda
