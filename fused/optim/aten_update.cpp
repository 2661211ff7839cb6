#include "fused/optim/aten_update.h"

#include <ATen/ops/tensor.h>

namespace hfta::fused {

void aten_update(Formula formula, std::span<const Coefficients<double>> coefficients, const at::Tensor& weights,
                 const at::Tensor& gradients, const at::Tensor& first, const at::Tensor& second) {
  std::vector<double> table;
  for (const Coefficients<double>& row : coefficients) table.insert(table.end(), row.begin(), row.end());
  const std::vector<at::Tensor> c =
      at::tensor(table, at::kDouble).to(weights.options()).view({weights.size(0), -1}).split(1, 1);

  const at::Tensor g = gradients.mul(c[kClip]).addcmul_(c[kDecay], weights);
  if (formula != Formula::kSgd) second.mul_(c[kKeepSecond]).addcmul_(g.mul(c[kGainSecond]), g);
  at::Tensor change;
  switch (formula) {
    case Formula::kSgd:
      first.mul_(c[kKeepFirst]).add_(g);
      change = first.mul(c[kGainFirst]).addcmul_(c[kGainSecond], g);
      break;
    case Formula::kAdam:
      first.mul_(c[kKeepFirst]).addcmul_(c[kGainFirst], g);
      change = first.div(second.sqrt().add_(c[kEps]));
      break;
    case Formula::kRmsprop:
      change = first.mul_(c[kKeepFirst]).addcdiv_(g, second.sqrt().add_(c[kEps]));
      break;
    case Formula::kAdadelta:
      change = first.add(c[kEps]).div_(second.add(c[kEps])).sqrt_().mul_(g);
      first.mul_(c[kKeepFirst]).addcmul_(change.mul(c[kGainFirst]), change);
      break;
  }
  weights.mul_(c[kShrink]).addcmul_(c[kRate], change, -1);
}

}  // namespace hfta::fused
