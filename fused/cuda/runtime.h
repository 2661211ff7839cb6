#pragma once

#include <c10/core/Device.h>
#include <c10/core/Stream.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

namespace hfta::fused::cuda {

// Records work as CUDA graphs. They share one pool of memory for what they allocate, so nothing that one allocates may
// outlive its run, and two must not run at once. Use it, and what it gives, during a Turn.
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

  struct Reserved {
    int64_t now = 0;
    int64_t peak = 0;  // Since `start_afresh`.
  };

  virtual ~Runtime() = default;

  // Those that the driver and CUDA_VISIBLE_DEVICES show.
  [[nodiscard]] virtual int64_t count_gpus() = 0;
  // As in "0000:3B:00.0". Unlike a GPU's number, it is the same for every program.
  [[nodiscard]] virtual std::string pci_bus_id(c10::Device device) = 0;

  // On the current stream.
  virtual void launch(c10::Device device, Launcher launcher) = 0;
  // One of a few that no other code uses, and that last as long as the process. Call it during a Turn.
  [[nodiscard]] virtual c10::Stream own_stream(c10::Device device, int index) = 0;
  [[nodiscard]] virtual std::unique_ptr<GraphRecorder> make_recorder(c10::Device device) = 0;

  // What LibTorch's allocator holds or could still get: the GPU's memory without other programs' and CUDA's own.
  [[nodiscard]] virtual int64_t usable_bytes(c10::Device device) = 0;
  // From now on the allocator throws c10::OutOfMemoryError rather than hold more.
  virtual void limit_memory(c10::Device device, int64_t bytes) = 0;
  // What the allocator holds, with its cache and the pools of CUDA graphs.
  [[nodiscard]] virtual Reserved reserved_bytes(c10::Device device) = 0;
  // Gives the cache back, and forgets the peak. It waits for the GPU, so no other thread may be recording a graph.
  virtual void start_afresh(c10::Device device) = 0;
};

// Whether this process has a runtime.
[[nodiscard]] bool is_built();
// None if it has no runtime.
[[nodiscard]] int64_t count_gpus();
// Throws if it has none.
[[nodiscard]] Runtime& runtime();

}  // namespace hfta::fused::cuda
