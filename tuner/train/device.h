#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <string>

namespace hfta::tuner {

// The CUDA devices of a machine.
struct Gpus {
  bool are_supported = false;  // By kernels of our own, in this build.
  int64_t count = 0;
};

// The device that the setting names, as PyTorch spells it. `auto` is the first GPU if we have kernels for it, and `all`
// is the first of them.
// Throws InputError for a device that is misspelt or absent.
[[nodiscard]] c10::Device choose_device(const std::string& name, const Gpus& gpus);

// Those of this machine. For the name "cpu" it does not look, which would load a GPU's driver.
[[nodiscard]] Gpus find_gpus(const std::string& name);

// `choose_device`, on this machine.
[[nodiscard]] c10::Device find_device(const std::string& name);

}  // namespace hfta::tuner
