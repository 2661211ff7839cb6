#include "fused/core/tensors.h"

#include <ATen/ops/tensor.h>

namespace hfta::fused {

const at::Tensor& TrialNumbers::as(const at::TensorOptions& options) const {
  if (!tensor_.defined() || tensor_.dtype() != options.dtype()) {
    tensor_ = at::tensor(numbers_, at::kDouble).to(options.dtype()).to(options.device());
  }
  return tensor_;
}

at::Tensor TrialNumbers::like(const at::Tensor& like) const {
  std::vector<int64_t> sizes(like.dim(), 1);
  sizes[0] = std::ssize(numbers_);
  return as(like.options()).view(sizes);
}

}  // namespace hfta::fused
