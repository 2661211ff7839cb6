#pragma once

#include <ATen/core/Tensor.h>

namespace hfta::fused {

// Throws Unfusable if the backward pass from `loss` would run a custom function or a hook, which no graph records.
void check_backward_pass(const at::Tensor& loss);

// Whether autograd's engine is running in this thread.
[[nodiscard]] bool is_in_backward_pass();

}  // namespace hfta::fused
