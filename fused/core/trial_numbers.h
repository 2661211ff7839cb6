#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace hfta::fused {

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
