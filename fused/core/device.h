#pragma once

#include <c10/core/Device.h>
#include <c10/core/Stream.h>

#include <cstdint>

namespace hfta::fused {

// A GPU with no number is the current one.
[[nodiscard]] c10::Device with_index(c10::Device device);

[[nodiscard]] c10::Stream current_stream(c10::Device device);

// How many devices of a type LibTorch can use. It may load their driver.
[[nodiscard]] int64_t count_devices(c10::DeviceType type);

// Call once in each thread that trains arrays beside other threads. It keeps LibTorch's operators in that thread, so
// that results do not depend on the number of threads.
void use_one_core();

}  // namespace hfta::fused
