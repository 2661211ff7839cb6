#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <vector>

#include "fused/core/keys.h"

namespace hfta::fused {

// The pass keys of an array's slots (see keys.h).
struct PassKeys {
  std::vector<uint64_t> on_host;  // A step that uses these cannot be replayed.
  // What they are made from. The tensors are [width] of int64, on the array's device.
  at::Tensor seeds, steps;
  int64_t stream = 0;
};

// What dropout multiplies one trial's tensor by. The result is like `options`.
[[nodiscard]] at::Tensor dropout_factors(uint64_t key, double rate, at::IntArrayRef sizes,
                                         const at::TensorOptions& options);

// The same for every slot, as [width, sizes...], with no help from the host. `rates` is [width] of float64, on the
// array's device.
[[nodiscard]] at::Tensor dropout_factors(const PassKeys& keys, int64_t site, const at::Tensor& rates,
                                         at::IntArrayRef sizes, const at::TensorOptions& options);

// Runs `draw` alone with the device's default generator, seeded with `seed`, and then puts back its state.
void with_generator(c10::Device device, uint64_t seed, const std::function<void()>& draw);

}  // namespace hfta::fused
