#pragma once

#include <ATen/core/Tensor.h>

#include <span>

#include "fused/optim/formula.h"

namespace hfta::fused {

// An optimizer step in ATen calls, for any device and type. The tensors are [trials, count], and there is one set of
// coefficients per trial. Changes the weights and the moments in place.
void aten_update(Formula formula, std::span<const Coefficients<double>> coefficients, const at::Tensor& weights,
                 const at::Tensor& gradients, const at::Tensor& first, const at::Tensor& second);

}  // namespace hfta::fused
