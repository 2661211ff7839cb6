#pragma once

#include <stdexcept>
#include <string>

#include "tuner/data/dataset.h"
#include "tuner/sweep/sweep.h"
#include "tuner/train/options.h"

// GPUs that do not work, or that stop working.
namespace hfta::tuner {

// Takes a few steps of one of the sweep's trials on a GPU and on the CPU. Gives how the GPU failed or differed, or an
// empty string.
[[nodiscard]] std::string find_device_fault(c10::Device gpu, const Sweep& sweep, const Dataset& dataset,
                                            const RunOptions& options);

// After a kernel has failed, every CUDA call in the process does. Gives that error, or an empty string.
[[nodiscard]] std::string lasting_error(c10::Device device);

// The sweep is committed, and can go on in another process or on another device.
class DeviceLost : public std::runtime_error {
 public:
  DeviceLost(c10::Device device, const std::string& error)
      : std::runtime_error(device.str() + " stopped working: " + error.substr(0, error.find('\n')) + ".") {}
};

}  // namespace hfta::tuner
