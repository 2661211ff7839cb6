#include "fused/capture/devices.h"

#include <ATen/core/dispatch/Dispatcher.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "fused/core/device.h"
#include "fused/core/tensors.h"

namespace hfta::fused {
namespace {

// cuDNN would like a recurrent layer's weights in one block, and says so at every call. They lie in an array's store,
// where the user cannot follow its advice.
class WithoutAdviceOnWeights final : public c10::WarningHandler {
 public:
  void process(const c10::Warning& warning) override {
    if (!warning.msg().starts_with("RNN module weights are not part of")) outer_->process(warning);
  }

 private:
  c10::WarningHandler* outer_ = c10::WarningUtils::get_warning_handler();
  c10::WarningUtils::WarningHandlerGuard guard_{this};
};

// LibTorch wants these on the CPU, wherever the call runs.
bool stays_on_host(const c10::FunctionSchema& schema, size_t place) {
  const std::string& name = schema.arguments()[place].name();
  return name == "batch_sizes" || name == "tensor_indices_or_sections" ||
         (name == "lengths" && schema.name() == "aten::_pack_padded_sequence");
}

// A view or a change of flags must be of the tensor itself, and a copy is how tensors cross between devices.
bool takes_any_device(const c10::OperatorHandle& op) {
  static const std::set<std::string_view> names = {"aten::copy_", "aten::set_data", "aten::is_set_to",
                                                   "aten::_has_compatible_shallow_copy_type"};
  const std::vector<c10::Argument>& results = op.schema().returns();
  const bool gives_view = !results.empty() && results[0].alias_info() && !results[0].alias_info()->isWrite();
  return gives_view || changes_metadata(op) || names.contains(op.schema().name());
}

bool is_accelerator(c10::Device device) { return !device.is_cpu() && !device.is_meta(); }

bool is_elsewhere(const at::Tensor& tensor, c10::Device device) {
  return tensor.defined() && !tensor.is_meta() && tensor.device() != device &&
         !tensor.unsafeGetTensorImpl()->is_wrapped_number();
}

c10::IValue moved_to(c10::Device device, const c10::IValue& value) {
  if (value.isTensor()) return is_elsewhere(value.toTensor(), device) ? value.toTensor().to(device) : value;
  if (!value.isTensorList() && !value.isOptionalTensorList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& one : value.toListRef()) list.push_back(moved_to(device, one));
  return list;
}

}  // namespace

void name_device(c10::Device device, const c10::OperatorHandle& op, bool draws, std::vector<c10::IValue>& arguments) {
  if (std::ranges::any_of(arguments, &c10::IValue::isGenerator)) return;
  for (size_t place = 0; place < arguments.size(); ++place) {
    const bool names_gpu = arguments[place].isDevice() && is_accelerator(arguments[place].toDevice());
    if (names_gpu || (draws && op.schema().arguments()[place].name() == "device")) arguments[place] = device;
  }
}

void call_on(c10::Device device, const c10::OperatorHandle& op, bool draws, std::vector<c10::IValue>& stack) {
  const std::vector<at::Tensor> given = tensors_in(stack);
  const bool touches_gpu =
      std::ranges::any_of(given, [](const at::Tensor& x) { return x.defined() && is_accelerator(x.device()); });
  if (!touches_gpu && (!draws || device.is_cpu())) return op.callBoxed(stack);

  if (const auto own = std::ranges::find_if(stack, &c10::IValue::isGenerator); own != stack.end()) {
    device = with_index(own->toGenerator().device());
  }
  const bool moves = !takes_any_device(op);
  const std::vector<size_t> writes = written_arguments(op, stack);
  std::vector<std::pair<at::Tensor, at::Tensor>> written;  // Originals, and their copies.
  for (size_t place = 0; place < stack.size(); ++place) {
    const bool is_for_host = stays_on_host(op.schema(), place);
    if (!moves && !is_for_host) continue;
    const c10::IValue original = std::exchange(stack[place], moved_to(is_for_host ? c10::kCPU : device, stack[place]));
    if (std::ranges::count(writes, place) == 0) continue;
    const std::vector<at::Tensor> originals = tensors_in({&original, 1}), copies = tensors_in({&stack[place], 1});
    for (size_t i = 0; i < copies.size(); ++i) {
      if (!copies[i].is_same(originals[i])) written.emplace_back(originals[i], copies[i]);
    }
  }
  {
    const WithoutAdviceOnWeights quiet;
    op.callBoxed(stack);
  }
  for (const auto& [original, copy] : written) {
    if (original.sizes() != copy.sizes()) original.resize_(copy.sizes());
    original.copy_(copy);
    for (c10::IValue& result : stack) {
      if (result.isTensor() && result.toTensor().is_same(copy)) result = original;
    }
  }
}

void move_shared(std::span<const at::Tensor> tensors, c10::Device device) {
  using Key = c10::weak_intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
  static auto& originals = *new std::map<Key, at::Tensor>;  // Never freed, as CUDA and Python may be gone by then.
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  std::erase_if(originals, [](const auto& entry) { return entry.first.expired(); });
  for (const at::Tensor& tensor : tensors) {
    if (tensor.device() == with_index(device)) continue;
    const auto original = originals.try_emplace(Key(tensor.getIntrusivePtr()), tensor.variable_data()).first;
    replace_data(tensor, original->second.to(device));
    if (tensor.is_alias_of(original->second)) originals.erase(original);
  }
}

}  // namespace hfta::fused
