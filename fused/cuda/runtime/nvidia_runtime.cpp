// The only file that includes CUDA's headers, and the only one of the GPU's path that the simulated GPU does not run.
#include "fused/cuda/runtime/runtime.h"

#if HFTA_CUDA
#include <ATen/Context.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/util/ScopeExit.h>
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>

namespace hfta::fused::cuda {
namespace {

namespace allocator = c10::cuda::CUDACachingAllocator;

void check(int error) {
  if (error == cudaSuccess) return;
  std::ignore = cudaGetLastError();  // Or the next call would report it again.
  const char* const text = cudaGetErrorString(static_cast<cudaError_t>(error));
  TORCH_CHECK_WITH(OutOfMemoryError, error != cudaErrorMemoryAllocation, "CUDA error: ", text);
  TORCH_CHECK(false, "CUDA error: ", text);
}

// The allocator knows no device until LibTorch has set CUDA up, which it otherwise does for the first tensor.
c10::DeviceIndex index_of(c10::Device device) {
  at::globalContext().lazyInitDevice(c10::kCUDA);
  return device.has_index() ? device.index() : c10::cuda::current_device();
}

// LibTorch's own streams come from a pool, so another user could get the same one.
std::array<cudaStream_t, Runtime::kOwnStreams>& own_streams(c10::DeviceIndex device) {
  static std::array<std::array<cudaStream_t, Runtime::kOwnStreams>, C10_COMPILE_TIME_MAX_GPUS> by_device{};
  return by_device[device];
}

// Later versions of LibTorch must be told of a capture apart from its pool.
template <typename Allocator>
void mark_capture(Allocator& to, c10::DeviceIndex device, bool begins) {
  if constexpr (requires { to.markCaptureBegin(device); })
    begins ? to.markCaptureBegin(device) : to.markCaptureEnd(device);
}

// Not at::cuda::CUDAGraph: after a capture that fails, it leaves the allocator and the generator thinking that it goes
// on.
class NvidiaRecorder final : public GraphRecorder {
 public:
  explicit NvidiaRecorder(c10::DeviceIndex device) : device_(device) {}
  NvidiaRecorder(const NvidiaRecorder&) = delete;
  NvidiaRecorder& operator=(const NvidiaRecorder&) = delete;
  ~NvidiaRecorder() override {
    for (int use = 0; use < pool_uses_; ++use) allocator::releasePool(device_, pool_);
  }

  Graph record(const std::function<void()>& work) override {
    allocator::emptyCache();  // During a capture it cannot give memory back, and the pool needs what the warm-up used.

    cudaGraph_t graph = nullptr;
    const auto destroy = c10::make_scope_exit([&] {
      if (graph) std::ignore = cudaGraphDestroy(graph);
    });
    cudaError_t ended = cudaSuccess;
    {
      const cudaStream_t stream = c10::cuda::getCurrentCUDAStream(device_);  // NOLINT(misc-misplaced-const)
      allocator::beginAllocateToPool(device_, pool_, [device = device_](cudaStream_t one) {
        return std::ranges::count(own_streams(device), one) > 0;
      });
      ++pool_uses_;
      const auto leave_pool = c10::make_scope_exit([&] { allocator::endAllocateToPool(device_, pool_); });
      check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal));
      mark_capture(*allocator::get(), device_, true);
      const auto end = c10::make_scope_exit([&] {
        ended = cudaStreamEndCapture(stream, &graph);
        std::ignore = cudaGetLastError();
        mark_capture(*allocator::get(), device_, false);
      });
      work();
    }
    check(ended);

    cudaGraphExec_t made = nullptr;
    check(cudaGraphInstantiate(&made, graph));
    return [device = device_, ready = std::shared_ptr<CUgraphExec_st>(made, cudaGraphExecDestroy)] {
      check(cudaGraphLaunch(ready.get(), c10::cuda::getCurrentCUDAStream(device)));
    };
  }

 private:
  c10::DeviceIndex device_;
  c10::MempoolId_t pool_ = at::cuda::graph_pool_handle();
  int pool_uses_ = 0;
};

class NvidiaRuntime final : public Runtime {
 public:
  std::string pci_bus_id(c10::Device device) override {
    std::array<char, 32> id{};
    check(cudaDeviceGetPCIBusId(id.data(), static_cast<int>(id.size()), index_of(device)));
    return id.data();
  }

  void launch(c10::Device device, Launcher launcher) override {
    check(launcher(c10::cuda::getCurrentCUDAStream(device.index()).stream()));
  }

  c10::Stream own_stream(c10::Device device, int index) override {
    auto& streams = own_streams(index_of(device));
    // All at once, so that none is made while a graph is recorded.
    for (cudaStream_t& stream : streams) {
      if (!stream) check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    }
    return c10::cuda::getStreamFromExternal(streams[index], index_of(device));
  }

  std::unique_ptr<GraphRecorder> make_recorder(c10::Device device) override {
    return std::make_unique<NvidiaRecorder>(index_of(device));
  }

  int64_t usable_bytes(c10::Device device) override {
    return static_cast<int64_t>(memory_of(device).free) + reserved_bytes(device).now;
  }

  void limit_memory(c10::Device device, int64_t bytes) override {
    const double share = static_cast<double>(bytes) / static_cast<double>(memory_of(device).total);
    const c10::cuda::CUDAGuard guard(index_of(device));
    allocator::setMemoryFraction(std::min(share, 1.0), index_of(device));
  }

  Reserved reserved_bytes(c10::Device device) override {
    constexpr auto kAllPools = static_cast<size_t>(c10::CachingAllocator::StatType::AGGREGATE);
    const auto reserved = allocator::getDeviceStats(index_of(device)).reserved_bytes[kAllPools];
    return {.now = reserved.current, .peak = reserved.peak};
  }

  void reset_peak(c10::Device device) override {
    const c10::cuda::CUDAGuard guard(index_of(device));
    allocator::emptyCache();
    allocator::resetPeakStats(index_of(device));
  }

 private:
  struct Memory {
    size_t free = 0;
    size_t total = 0;
  };

  static Memory memory_of(c10::Device device) {
    const c10::cuda::CUDAGuard guard(index_of(device));
    Memory memory;
    check(cudaMemGetInfo(&memory.free, &memory.total));
    return memory;
  }
};

}  // namespace

Runtime& nvidia_runtime() {
  static NvidiaRuntime one;
  return one;
}

}  // namespace hfta::fused::cuda
#endif
