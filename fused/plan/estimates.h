#pragma once

#include <span>

#include "fused/capture/capture.h"
#include "fused/fuser.h"

// What an array will cost, from shapes alone.
namespace hfta::fused {

// Whether a pack trains this many trials faster than ATen does.
[[nodiscard]] bool lanes_pay(const Capture& capture, int64_t trials);

// What one slot takes in a store of these weights.
[[nodiscard]] int64_t store_bytes(std::span<const WeightInfo> weights);

// The tensors of an array at their peak, without copies of its state.
[[nodiscard]] int64_t estimate_bytes(const Structure& structure, Backend backend, int64_t width, c10::Device device);

}  // namespace hfta::fused
