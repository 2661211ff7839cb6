#pragma once

#include <c10/core/Device.h>

#include <functional>

#include "fused/cuda/runtime/runtime.h"

// A few streams of our own on each GPU, beside the current one. Call these under a DeviceLock. On a CPU, work runs at
// once.
namespace hfta::fused::cuda {

inline constexpr int kReplayStream = 0;
inline constexpr int kBranchStreams = Runtime::kOwnStreams - 1;  // They are numbered from 1.

// Runs `work` with one of our streams as the current one, after all that the current one has been given so far.
void fork(c10::Device device, int stream, const std::function<void()>& work);

// Makes the current stream wait for one of ours. It reports no error, since the next call to CUDA will.
void join(c10::Device device, int stream) noexcept;

}  // namespace hfta::fused::cuda
