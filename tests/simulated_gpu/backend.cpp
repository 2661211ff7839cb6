// Makes the simulation LibTorch's CUDA, which a LibTorch for the CPU leaves free, and hfta-tune's runtime.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <map>

#include "fused/cuda/runtime/runtime.h"
#include "tests/simulated_gpu/counts.h"
#include "tests/simulated_gpu/faults.h"
#include "tests/simulated_gpu/memory.h"
#include "tests/simulated_gpu/streams.h"

namespace hfta::simulated {
namespace {

using Clock = std::chrono::steady_clock;

struct Event {
  Mark mark;
  std::shared_ptr<Clock::time_point> time = std::make_shared<Clock::time_point>();
};

class Guard final : public c10::impl::DeviceGuardImplInterface {
 public:
  c10::DeviceType type() const override { return c10::kCUDA; }
  c10::DeviceIndex deviceCount() const noexcept override { return kDevices; }
  c10::Device getDevice() const override { return with_index(c10::kCUDA); }
  void setDevice(c10::Device device) const override { current_device() = with_index(device).index(); }
  void uncheckedSetDevice(c10::Device device) const noexcept override { current_device() = device.index(); }
  c10::Device exchangeDevice(c10::Device device) const override {
    return {c10::kCUDA, std::exchange(current_device(), with_index(device).index())};
  }

  c10::Stream getStream(c10::Device device) const override { return current_stream(device); }
  c10::Stream getDefaultStream(c10::Device device) const override {
    return c10::Stream(c10::Stream::DEFAULT, with_index(device));
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*urgent*/) const override { return new_stream(device); }
  c10::Stream getNewStream(c10::Device device, int /*priority*/) const override { return new_stream(device); }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    return std::exchange(current_stream(stream.device()), stream);
  }
  void synchronizeStream(const c10::Stream& stream) const override { wait_for(mark(stream)); }
  void synchronizeDevice(c10::DeviceIndex index) const override { wait_for_device({c10::kCUDA, index}); }
  void recordDataPtrOnStream(const c10::DataPtr& data, const c10::Stream& stream) const override {
    record_stream(data, stream);
  }

  void record(void** handle, const c10::Stream& stream, c10::DeviceIndex /*index*/,
              c10::EventFlag /*flag*/) const override {
    if (*handle == nullptr) *handle = new Event;
    enqueue(stream, [time = event(*handle).time] { *time = Clock::now(); });
    event(*handle).mark = mark(stream);
  }
  void block(void* handle, const c10::Stream& stream) const override {
    if (handle != nullptr) make_wait(stream, event(handle).mark);
  }
  bool queryEvent(void* handle) const override {
    if (handle != nullptr) catch_up(event(handle).mark);
    return true;
  }
  void synchronizeEvent(void* handle) const override {
    if (handle != nullptr) wait_for(event(handle).mark);
  }
  double elapsedTime(void* first, void* second, c10::DeviceIndex /*index*/) const override {
    return std::chrono::duration<double, std::milli>(*event(second).time - *event(first).time).count();
  }
  void destroyEvent(void* handle, c10::DeviceIndex /*index*/) const noexcept override {
    delete static_cast<Event*>(handle);
  }

 private:
  static Event& event(void* handle) { return *static_cast<Event*>(handle); }
};

class Hooks final : public at::CUDAHooksInterface {
 public:
  explicit Hooks(at::CUDAHooksArgs /*none*/) {}

  void init() const override {}
  bool hasCUDA() const override { return true; }
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex /*index*/) const override { return true; }
  int getNumGPUs() const override { return kDevices; }
  c10::DeviceIndex deviceCount() const override { return kDevices; }
  c10::DeviceIndex current_device() const override { return simulated::current_device(); }
  c10::DeviceIndex getCurrentDevice() const override { return simulated::current_device(); }
  double batchnormMinEpsilonCuDNN() const override { return 0; }

  c10::Allocator* getCUDADeviceAllocator() const override { return &device_allocator(); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &pinned_allocator(); }
  bool isPinnedPtr(const void* address) const override { return pinned_block(address) != nullptr; }

  const at::Generator& getDefaultGenerator(c10::DeviceIndex index) const override {
    static const std::array<at::Generator, kDevices> generators{at::detail::createCPUGenerator(),
                                                                at::detail::createCPUGenerator()};
    return generators[with_index({c10::kCUDA, index}).index()];
  }
};

class Recorder final : public fused::cuda::GraphRecorder {
 public:
  explicit Recorder(c10::Device device) : device_(with_index(device)) {}
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder() override { drop_pool(pool_); }

  Graph record(const Work& work) override {
    empty_cache(device_);
    const auto graph = std::make_shared<std::vector<Work>>(simulated::record(device_, pool_, work));
    if (has_fault("graphs")) graph->clear();
    return [device = device_, graph] {
      launch(device, [graph] {
        for (const Work& kernel : *graph) kernel();
      });
    };
  }

 private:
  c10::Device device_;
  int64_t pool_ = new_pool();
};

class SimulatedRuntime final : public fused::cuda::Runtime {
 public:
  std::string pci_bus_id(c10::Device device) override { return "simulated " + device.str(); }

  void launch(c10::Device device, Launcher launcher) override {
    TORCH_CHECK(!has_fault("kernels"), "CUDA error: no kernel image is available for execution on the device");
    TORCH_CHECK(with_index(device).index() == current_device(), "CUDA error: invalid resource handle");
    simulated::launch(device, [launcher = std::move(launcher)] { launcher(nullptr); });
  }

  c10::Stream own_stream(c10::Device device, int index) override {
    return c10::Stream(c10::Stream::UNSAFE, with_index(device), -1 - index);
  }

  std::unique_ptr<fused::cuda::GraphRecorder> make_recorder(c10::Device device) override {
    return std::make_unique<Recorder>(device);
  }

  int64_t usable_bytes(c10::Device /*device*/) override { return capacity(); }
  void limit_memory(c10::Device device, int64_t bytes) override { set_limit(device, bytes); }

  Reserved reserved_bytes(c10::Device device) override {
    const auto held = lock();
    return reserved(device);
  }

  void reset_peak(c10::Device device) override {
    const auto held = lock();
    empty_cache(device);
    reserved(device).peak = reserved(device).now;
  }
};

Counts* map_counts() {
  const char* const path = std::getenv("HFTA_SIMULATED_GPU_COUNTS");
  if (path == nullptr) return new Counts();
  const int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  TORCH_CHECK(file >= 0 && ftruncate(file, sizeof(Counts)) == 0, "cannot write ", path);
  return static_cast<Counts*>(mmap(nullptr, sizeof(Counts), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
}

C10_REGISTER_GUARD_IMPL(CUDA, Guard)
REGISTER_ALLOCATOR(c10::kCUDA, &device_allocator())

}  // namespace

Counts& counts() {
  static Counts* const all = map_counts();
  return *all;
}

}  // namespace hfta::simulated

namespace at {
C10_REGISTER_CLASS(CUDAHooksRegistry, CUDAHooks, hfta::simulated::Hooks)
}

extern "C" C10_EXPORT hfta::fused::cuda::Runtime* hfta_simulated_runtime() {
  static hfta::simulated::SimulatedRuntime runtime;
  return hfta::simulated::has_fault("runtime") ? nullptr : &runtime;
}
