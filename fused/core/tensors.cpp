#include "fused/core/tensors.h"

#include <ATen/ops/tensor.h>

namespace hfta::fused {

void replace_data(const at::Tensor& tensor, const at::Tensor& data) {
  if (!tensor.is_privateuseone() && !data.is_privateuseone()) return tensor.set_data(data);
  tensor.unsafeGetTensorImpl()->shallow_copy_from(data.getIntrusivePtr());
}

at::Tensor corner(const at::Tensor& tensor, c10::IntArrayRef sizes) {
  at::Tensor part = tensor;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    if (sizes[axis] != tensor.size(axis)) part = part.narrow(axis, 0, sizes[axis]);
  }
  return part;
}

at::Tensor padded(const at::Tensor& tensor, c10::IntArrayRef sizes) {
  if (tensor.sizes() == sizes) return tensor;
  at::Tensor whole = tensor.new_zeros(sizes);
  corner(whole, tensor.sizes()).copy_(tensor);
  return whole;
}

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
