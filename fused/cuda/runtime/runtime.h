#pragma once

#include <c10/core/Device.h>
#include <c10/core/Stream.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "fused/backend/driver.h"

namespace hfta::fused::cuda {

// Records work as CUDA graphs. They share one pool of memory for what they allocate, so nothing that one allocates may
// outlive its run, and two must not run at once. Use it, and what it gives, under a DeviceLock.
class GraphRecorder {
 public:
  // Starts the recorded kernels on the current stream. It must not outlive the recorder.
  using Graph = std::function<void()>;

  virtual ~GraphRecorder() = default;

  // Calls `work`, whose kernels are noted and not run. The current stream is one of Runtime::own_stream. Throws if the
  // work does what a graph cannot hold, such as waiting for the GPU, and leaves the GPU fit for use.
  [[nodiscard]] virtual Graph record(const std::function<void()>& work) = 0;
};

// All that we ask of CUDA beyond what LibTorch offers for any device. NVIDIA's is in nvidia_runtime.cpp. The tests load
// a simulated one into a build that has no CUDA.
class Runtime {
 public:
  static constexpr int kOwnStreams = 4;

  // Starts a kernel on a cudaStream_t, and gives a cudaError_t.
  using Launcher = std::function<int(void* stream)>;

  using Reserved = Driver::Reserved;

  virtual ~Runtime() = default;

  // As in "0000:3B:00.0". Unlike a GPU's number, it is the same for every program.
  [[nodiscard]] virtual std::string pci_bus_id(c10::Device device) = 0;

  // On the current stream.
  virtual void launch(c10::Device device, Launcher launcher) = 0;
  // One of a few that no other code uses, and that last as long as the process. Call it under a DeviceLock.
  [[nodiscard]] virtual c10::Stream own_stream(c10::Device device, int index) = 0;
  [[nodiscard]] virtual std::unique_ptr<GraphRecorder> make_recorder(c10::Device device) = 0;

  // As in Driver.
  [[nodiscard]] virtual int64_t usable_bytes(c10::Device device) = 0;
  virtual void limit_memory(c10::Device device, int64_t bytes) = 0;
  [[nodiscard]] virtual Reserved reserved_bytes(c10::Device device) = 0;
  virtual void reset_peak(c10::Device device) = 0;
};

// Whether this process has a runtime.
[[nodiscard]] bool is_built();
// Throws if it has none.
[[nodiscard]] Runtime& runtime();

// A few streams of our own on each GPU, beside the current one. Call these under a DeviceLock. On a CPU, work runs at
// once.

inline constexpr int kReplayStream = 0;
inline constexpr int kBranchStreams = Runtime::kOwnStreams - 1;  // They are numbered from 1.

// Runs `work` with one of our streams as the current one, after all that the current one has been given so far.
void fork(c10::Device device, int stream, const std::function<void()>& work);

// Makes the current stream wait for one of ours. It reports no error, since the next call to CUDA will.
void join(c10::Device device, int stream) noexcept;

// Only a build for CUDA defines it.
[[nodiscard]] Runtime& nvidia_runtime();

// The share of the last moments, from 1/6 s to 1 s by model, in which a kernel of any program ran on a GPU. Empty if
// NVML, the driver's library for monitoring, is absent or cannot tell. The first call loads it. Thread-safe, and makes
// no CUDA call.
[[nodiscard]] std::optional<double> utilisation(const std::string& pci_bus_id);

}  // namespace hfta::fused::cuda
