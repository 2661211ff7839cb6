#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/view_as_real.h>
#include <c10/util/ArrayRef.h>

#include <cstdint>
#include <vector>

namespace hfta::fused {

// The shape of a per-trial value: [trials, sizes...].
[[nodiscard]] inline std::vector<int64_t> with_trials(int64_t trials, c10::IntArrayRef sizes) {
  std::vector<int64_t> all{trials};
  for (const int64_t size : sizes) all.push_back(size);
  return all;
}

// A dense tensor's numbers as float64, on the host. A complex one gives two, on a new last axis.
[[nodiscard]] inline at::Tensor widened(const at::Tensor& tensor) {
  return (tensor.is_complex() ? at::view_as_real(tensor.resolve_conj()) : tensor).cpu().to(at::kDouble);
}

// `set_data`, which PyTorch refuses between the CPU and a device that a plug-in registers, such as a TPU.
void replace_data(const at::Tensor& tensor, const at::Tensor& data);

// A view of the elements at the start of each axis.
[[nodiscard]] at::Tensor corner(const at::Tensor& tensor, c10::IntArrayRef sizes);
// The reverse: zeros of these sizes with the tensor as their corner, or the tensor itself if it has them.
[[nodiscard]] at::Tensor padded(const at::Tensor& tensor, c10::IntArrayRef sizes);

// One number per trial. It goes to the device on first use and stays there, so that later steps can be replayed.
class TrialNumbers {
 public:
  explicit TrialNumbers(std::vector<double> numbers) : numbers_(std::move(numbers)) {}

  // As [trials].
  [[nodiscard]] const at::Tensor& as(const at::TensorOptions& options) const;
  // As [trials, 1, ...], with the type and device of `like`, to broadcast against it.
  [[nodiscard]] at::Tensor like(const at::Tensor& like) const;

 private:
  std::vector<double> numbers_;
  mutable at::Tensor tensor_;
};

}  // namespace hfta::fused
