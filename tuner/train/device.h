#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <string>

namespace hfta::tuner {

// What there is to train on besides the CPU.
struct Gpus {
  bool are_supported = false;  // By this build.
  int64_t count = 0;
};

// The device that `--device` names: auto, cpu, cuda or cuda:N. `auto` is the first GPU, if there is one, and
// `all` is the first of them.
// Throws InputError for a device that is misspelt or absent.
[[nodiscard]] c10::Device choose_device(const std::string& name, const Gpus& gpus);

// Those of this machine. For the name "cpu" it does not look, which would load a GPU's driver.
[[nodiscard]] Gpus find_gpus(const std::string& name);

// `choose_device`, on this machine.
[[nodiscard]] c10::Device find_device(const std::string& name);

}  // namespace hfta::tuner
