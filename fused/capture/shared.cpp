#include "fused/capture/shared.h"

#include <map>
#include <mutex>

#include "fused/core/device.h"

namespace hfta::fused {

void move_shared(std::span<const at::Tensor> tensors, c10::Device device) {
  using Key = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
  static auto& originals = *new std::map<Key, at::Tensor>;  // Never freed, as CUDA and Python may be gone by then.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::erase_if(originals, [](const auto& entry) { return entry.first.expired(); });
  for (const at::Tensor& tensor : tensors) {
    if (tensor.device() == with_index(device)) continue;
    const auto original = originals.try_emplace(Key(tensor.getIntrusivePtr()), tensor.variable_data()).first;
    tensor.set_data(original->second.to(device));
    if (tensor.is_alias_of(original->second)) originals.erase(original);
  }
}

}  // namespace hfta::fused
