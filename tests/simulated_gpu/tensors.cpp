// The operators that make, resize and copy tensors.
#include "tests/simulated_gpu/tensors.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/from_blob.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include "tests/simulated_gpu/counts.h"
#include "tests/simulated_gpu/faults.h"
#include "tests/simulated_gpu/memory.h"
#include "tests/simulated_gpu/streams.h"

namespace hfta::simulated {
namespace {

constexpr c10::DispatchKeySet kKeys(c10::DispatchKey::CUDA);

at::ScalarType usable_type(std::optional<at::ScalarType> type) {
  TORCH_CHECK(type != at::kDouble || !has_fault("float64"), "this device has no float64");
  return c10::dtype_or_default(type);
}

at::Tensor empty(at::IntArrayRef sizes, std::optional<at::ScalarType> type, std::optional<at::Layout> /*layout*/,
                 std::optional<at::Device> device, std::optional<bool> /*pinned*/,
                 std::optional<at::MemoryFormat> format) {
  const c10::DeviceGuard guard(with_index(device.value_or(c10::kCUDA)));
  return at::detail::empty_generic(sizes, &device_allocator(), kKeys, usable_type(type), format);
}

at::Tensor empty_strided(at::IntArrayRef sizes, at::IntArrayRef strides, std::optional<at::ScalarType> type,
                         std::optional<at::Layout> /*layout*/, std::optional<at::Device> device,
                         std::optional<bool> /*pinned*/) {
  const c10::DeviceGuard guard(with_index(device.value_or(c10::kCUDA)));
  return at::detail::empty_strided_generic(sizes, strides, &device_allocator(), kKeys, usable_type(type));
}

// NOLINTBEGIN(bugprone-return-const-ref-from-parameter): LibTorch's signature
const at::Tensor& resize(const at::Tensor& tensor, at::IntArrayRef sizes, std::optional<at::MemoryFormat> format) {
  const c10::DeviceGuard guard(tensor.device());
  c10::TensorImpl& impl = *tensor.unsafeGetTensorImpl();
  if (tensor.sizes() != sizes) impl.set_sizes_contiguous(sizes);
  if (format) impl.empty_tensor_restride(*format);
  const c10::Storage& storage = tensor.storage();
  const size_t bytes =
      at::detail::computeStorageNbytes(sizes, tensor.strides(), tensor.itemsize(), tensor.storage_offset());
  if (bytes <= storage.nbytes()) return tensor;
  c10::DataPtr larger = device_allocator().allocate(bytes);
  if (storage.nbytes() > 0) device_allocator().copy_data(larger.get(), storage.data(), storage.nbytes());
  storage.set_data_ptr_noswap(std::move(larger));
  storage.set_nbytes(bytes);
  return tensor;
}
// NOLINTEND(bugprone-return-const-ref-from-parameter)

void launch_copy(c10::Device device, const at::Tensor& to, const at::Tensor& from, std::shared_ptr<void> kept = {}) {
  launch(device, [to = by_address(to), from = by_address(from), kept = std::move(kept)] { to.copy_(from); });
}

void copy_across(const at::Tensor& to, const at::Tensor& from, bool non_blocking) {
  const at::Tensor& on_host = to.is_cpu() ? to : from;
  const c10::Device device = to.is_cpu() ? from.device() : to.device();
  (to.is_cpu() ? counts().bytes_to_host : counts().bytes_to_device) += static_cast<int64_t>(to.nbytes());
  const std::shared_ptr<void> pinned = pinned_block(on_host.const_data_ptr());
  if (non_blocking && pinned && !is_recording()) return launch_copy(device, to, from, pinned);
  ++counts().launches;
  wait_and_read(device, [&] { by_address(to).copy_(by_address(from)); });
}

at::Tensor& copy(at::Tensor& to, const at::Tensor& from, bool non_blocking) {
  if (to.numel() == 0) return to;
  const at::Tensor all = from.expand_as(to);
  if (to.device() == from.device()) {
    launch_copy(to.device(), to, all);
  } else if (to.is_cuda() && from.is_cuda()) {
    make_wait(current_stream(from.device()), mark(current_stream(to.device())));
    launch_copy(from.device(), to, all);
    make_wait(current_stream(to.device()), mark(current_stream(from.device())));
  } else if (const at::Tensor& on_device = to.is_cuda() ? to : all;
             on_device.is_contiguous() || (on_device.is_non_overlapping_and_dense() && to.strides() == all.strides())) {
    copy_across(to, all, non_blocking);
  } else {  // CUDA moves only whole stretches of memory, so it needs another tensor on the device.
    to.copy_(at::empty(to.sizes(), on_device.options()).copy_(all, non_blocking), non_blocking);
  }
  return to;
}

void record_tensor_stream(at::Tensor& tensor, c10::Stream stream) {
  record_stream(tensor.storage().data_ptr(), stream);
}

}  // namespace

at::Tensor by_address(const at::Tensor& tensor) {
  void* const address = const_cast<void*>(tensor.const_data_ptr());
  at::Tensor alias = at::from_blob(address, tensor.sizes(), tensor.strides(), tensor.dtype());
  alias._set_conj(tensor.is_conj());
  alias._set_neg(tensor.is_neg());
  return alias;
}

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("resize_", resize);
  library.impl("copy_", copy);
  library.impl("record_stream", record_tensor_stream);
}

}  // namespace hfta::simulated
