#pragma once

#include <c10/core/Device.h>

namespace hfta::fused {

// If the device is torch-tpu's, this replaces those of its operators that give wrong numbers, for the whole process.
void mend_tpu_operators(c10::Device device);

}  // namespace hfta::fused
