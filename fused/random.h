#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <functional>
#include <span>

// A trial's random draws are a function of its seed, its step, the phase and the operator's *site*: its place among
// the random operators of the trial's own code. So there is no generator to save, and neighbours cannot matter.
namespace hfta::fused {

// The key of one pass through a step function. `stream` tells apart the passes of one step.
[[nodiscard]] uint64_t pass_key(uint64_t seed, int64_t step, int64_t stream);

// The key of one random operator in that pass.
[[nodiscard]] uint64_t site_key(uint64_t pass, int64_t site);

// What dropout multiplies by, for one trial per key and rate. The result is [trials, sizes...], like `options`.
[[nodiscard]] at::Tensor dropout_factors(std::span<const uint64_t> keys, std::span<const double> rates,
                                         at::IntArrayRef sizes, const at::TensorOptions& options);

// Runs `draw` alone with the device's default generator, seeded with `seed`, and then puts back its state.
void with_generator(c10::Device device, uint64_t seed, const std::function<void()>& draw);

}  // namespace hfta::fused
