#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/view_as_real.h>

namespace hfta::fused {

// A dense tensor's numbers as float64, on the host. A complex one gives two, on a new last axis.
[[nodiscard]] inline at::Tensor widened(const at::Tensor& tensor) {
  return (tensor.is_complex() ? at::view_as_real(tensor.resolve_conj()) : tensor).cpu().to(at::kDouble);
}

}  // namespace hfta::fused
