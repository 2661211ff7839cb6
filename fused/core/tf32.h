#pragma once

#include <ATen/Context.h>

#include <array>

namespace hfta::fused {

// Allows or forbids TF32 in cuBLAS and cuDNN while it exists, and then leaves PyTorch's switches as they were.
// Those are a tree, `fp32_precision`, and beside it the older `allow_tf32`, whose getters throw if the two disagree.
class Tf32Switches {
 public:
  explicit Tf32Switches(bool allowed);
  Tf32Switches(const Tf32Switches&) = delete;
  Tf32Switches& operator=(const Tf32Switches&) = delete;
  ~Tf32Switches();

 private:
  std::array<at::Float32Precision, 3> leaves_before_{};
  bool cudnn_before_ = false;
};

}  // namespace hfta::fused
