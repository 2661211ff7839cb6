#include "fused/cuda/runtime/runtime.h"

#include <dlfcn.h>

namespace hfta::fused::cuda {
namespace {

// The few things that we use of nvml.h, which not every CUDA toolkit has. A function returns 0 if it succeeds.
struct Nvml {
  struct Percentages {
    unsigned int gpu = 0;
    unsigned int memory = 0;
  };

  int (*find_device)(const char* pci_bus_id, void** device) = nullptr;
  int (*read_utilisation)(void* device, Percentages* percentages) = nullptr;
};

std::optional<Nvml> load_nvml() {
  void* library = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) return std::nullopt;
  const auto find = [&]<typename Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(dlsym(library, name));
    return function != nullptr;
  };
  Nvml nvml;
  int (*start)() = nullptr;
  const bool is_whole = find(start, "nvmlInit_v2") && find(nvml.find_device, "nvmlDeviceGetHandleByPciBusId_v2") &&
                        find(nvml.read_utilisation, "nvmlDeviceGetUtilizationRates");
  return is_whole && start() == 0 ? std::optional(nvml) : std::nullopt;
}

}  // namespace

std::optional<double> utilisation(const std::string& pci_bus_id) {
  static const std::optional<Nvml> nvml = load_nvml();
  void* device = nullptr;
  Nvml::Percentages percentages;
  if (!nvml || nvml->find_device(pci_bus_id.c_str(), &device) != 0) return std::nullopt;
  if (nvml->read_utilisation(device, &percentages) != 0) return std::nullopt;
  return percentages.gpu / 100.0;
}

}  // namespace hfta::fused::cuda
