#include "fused/core/tpu.h"

#include <ATen/ops/batch_norm_native.h>
#include <ATen/ops/var_mean.h>
#include <c10/core/GradMode.h>
#include <torch/library.h>

namespace hfta::fused {
namespace {

// torch-tpu 0.2 leaves the running statistics as they were.
at::Tensor batch_norm_on_tpu(const at::Tensor& x, const std::optional<at::Tensor>& weight,
                             const std::optional<at::Tensor>& bias, const std::optional<at::Tensor>& running_mean,
                             const std::optional<at::Tensor>& running_variance, bool trains, double momentum,
                             double eps, bool cudnn) {
  if (!trains || !running_mean || !running_mean->defined() || !running_variance) {
    return at::native::batch_norm(x, weight, bias, running_mean, running_variance, trains, momentum, eps, cudnn);
  }
  at::Tensor y = at::native::batch_norm(x, weight, bias, {}, {}, trains, momentum, eps, cudnn);
  const c10::NoGradGuard no_grad;
  const at::Tensor by_channel = x.transpose(0, 1).flatten(1).to(running_mean->scalar_type());
  const auto [variance, mean] = at::var_mean(by_channel, at::IntArrayRef{1}, /*correction=*/at::Scalar(1));
  running_mean->variable_data().lerp_(mean, momentum);  // As in PyTorch, autograd does not see these writes.
  running_variance->variable_data().lerp_(variance, momentum);
  return y;
}

}  // namespace

void mend_tpu_operators(c10::Device device) {
  if (!device.is_privateuseone() || c10::get_privateuse1_backend() != "tpu") return;
  [[maybe_unused]] static const torch::Library& library =
      (new torch::Library(torch::Library::IMPL, "aten", c10::DispatchKey::AutogradPrivateUse1, __FILE__, __LINE__))
          ->impl("batch_norm", &batch_norm_on_tpu);
}

}  // namespace hfta::fused
