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

// The functions below give what dropout multiplies by, in ATen calls on any device. A back end may have kernels that
// give the same numbers. `options` is float32 or float64.

// For one trial.
[[nodiscard]] at::Tensor dropout_factors(uint64_t key, double rate, at::IntArrayRef sizes,
                                         const at::TensorOptions& options);
using DropoutFactors = decltype(&dropout_factors);

// For every slot of an array, as [width, sizes...], with no help from the host.
using DropoutDraw = std::function<at::Tensor(const PassKeys&, at::IntArrayRef sizes, const at::TensorOptions& options)>;
[[nodiscard]] DropoutDraw dropout_draw_in_aten(const std::vector<double>& rates, int64_t site);

// Float32 numbers from 0 to below 1, which are dropout's draws: for one trial, and for every slot as [width, sizes...].
[[nodiscard]] at::Tensor uniform_draws(uint64_t key, at::IntArrayRef sizes, c10::Device device);
[[nodiscard]] at::Tensor uniform_draws(const PassKeys& keys, int64_t site, at::IntArrayRef sizes);

// Calls `draw` with options that those take, and gives its result the type of `x`.
template <typename Draw>
at::Tensor factors_like(const at::Tensor& x, const Draw& draw) {
  return draw(x.options().dtype(x.scalar_type() == at::kDouble ? at::kDouble : at::kFloat)).to(x.scalar_type());
}

// Runs `draw` alone with the device's default generator, seeded with `seed`, and then puts back its state.
void with_generator(c10::Device device, uint64_t seed, const std::function<void()>& draw);

}  // namespace hfta::fused
