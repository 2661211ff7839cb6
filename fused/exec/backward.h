#pragma once

#include <span>

#include "fused/state/store.h"

namespace hfta::fused {

struct Slots {
  int64_t first = 0;
  int64_t count = 0;
};

// The tensor that stood for a weight in some slots.
struct Leaf {
  size_t weight = 0;
  Slots slots;
  at::Tensor value;
  at::Tensor gradient;  // Those slots' part of the store, in the value's shape.
};

// Runs autograd from `loss` times `scales`, and stores the gradients of a phase's weights in `slots`. A weight's
// gradient is the sum over its leaves. Where the backward pass reaches none of them, it has no gradient.
void store_gradients(const at::Tensor& loss, const at::Tensor& scales, std::span<const Leaf> leaves, int64_t phase,
                     Slots slots, Store& store);

}  // namespace hfta::fused
