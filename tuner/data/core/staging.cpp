#include "tuner/data/core/staging.h"

#include <ATen/ops/empty.h>

#include <algorithm>

namespace hfta::tuner {
namespace {

template <typename Number>
at::Tensor send_numbers(c10::Device device, std::span<const Number> values) {
  constexpr at::ScalarType kType = c10::CppTypeToScalarType<Number>::value;
  const at::Tensor staged = staging_tensor({std::ssize(values)}, kType, device);
  std::ranges::copy(values, staged.data_ptr<Number>());
  return staged.to(device, kType, /*non_blocking=*/true);
}

}  // namespace

at::Tensor staging_tensor(at::IntArrayRef sizes, at::ScalarType dtype, c10::Device device) {
  return at::empty(sizes, at::TensorOptions(dtype).pinned_memory(!device.is_cpu()));
}

at::Tensor send_to(c10::Device device, std::span<const int64_t> values) { return send_numbers(device, values); }
at::Tensor send_to(c10::Device device, std::span<const float> values) { return send_numbers(device, values); }

}  // namespace hfta::tuner
