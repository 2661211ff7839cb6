#pragma once

#include <optional>
#include <span>

#include "fused/state/store.h"

namespace hfta::fused {

// Runs autograd from `loss` times its scale, and stores the gradients of a phase's weights. `leaves` are the tensors
// that stood for the store's weights: those of one slot, or, with no slot, those of all, with a loss of shape [width].
void store_gradients(const at::Tensor& loss, std::span<const at::Tensor> leaves, int64_t phase,
                     std::optional<int64_t> slot, Store& store);

// What stood for a weight in some consecutive slots.
struct Leaf {
  size_t weight = 0;
  int64_t first_slot = 0;
  at::Tensor value;
  at::Tensor gradient;  // Those slots' part of the store.
};

// The same for a partial array. A weight's gradient is the sum over its leaves, and a slot with none has no gradient.
void store_gradients(const at::Tensor& loss, std::span<const Leaf> leaves, int64_t phase, Store& store);

// Notes whether the backward pass reached a weight, in one slot or in all. If not, its gradient becomes zero.
void note_gradient(size_t weight, bool reached, std::optional<int64_t> slot, Store& store);

}  // namespace hfta::fused
