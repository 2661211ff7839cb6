#include "fused/capture/hook.h"

#include <ATen/SavedTensorHooks.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include <set>
#include <string_view>
#include <utility>

#include "fused/capture/devices.h"
#include "fused/capture/domains.h"
#include "fused/capture/rewritings.h"
#include "fused/core/device.h"

namespace hfta::fused {
namespace {

// PyTorch has no public key for this. Nothing else uses this one, and it comes before autograd and autocast.
constexpr c10::DispatchKey kKey = c10::DispatchKey::TESTING_ONLY_GenericMode;

thread_local Hook* current = nullptr;

// LibTorch's own backward kernels keep some tensors on the CPU on purpose, so only a call that is refused is moved.
void call_or_move(c10::Device device, const c10::OperatorHandle& op, std::vector<c10::IValue>& stack) {
  std::vector<c10::IValue> own = torch::jit::pop(stack, op.schema().arguments().size()), again = own;
  try {
    op.callBoxed(own);
  } catch (const c10::Error& error) {
    if (error.msg().find("device") == std::string::npos) throw;
    call_on(device, op, /*draws=*/false, own = std::move(again));
  }
  std::ranges::move(own, std::back_inserter(stack));
}

// Python's `x * 2` wraps the number in a tensor. This makes it C++'s call, in which trials may differ in the number.
bool run_with_plain_number(const c10::OperatorHandle& op, std::vector<c10::IValue>& stack) {
  static const std::set<std::string_view> names = {"add", "add_", "sub", "sub_", "rsub", "mul", "mul_", "div", "div_"};
  const c10::FunctionSchema& schema = op.schema();
  if (schema.overload_name() != "Tensor" || !schema.name().starts_with("aten::") ||
      !names.contains(base_name(schema.name()))) {
    return false;
  }
  c10::IValue& second = stack[stack.size() - schema.arguments().size() + 1];
  if (!second.toTensor().unsafeGetTensorImpl()->is_wrapped_number()) return false;
  {
    const c10::impl::ExcludeDispatchKeyGuard unseen(kKey);
    second = second.toTensor().item();
  }
  operator_named(schema.name() + ".Scalar").callBoxed(stack);
  return true;
}

}  // namespace

Hook::Unseen::Unseen() : key_(kKey) {}

Hook::Hook(uint64_t pass, c10::Device device, Observer observer, DropoutFactors factors, Use use)
    : pass_(pass),
      device_(with_index(device)),
      observer_(std::move(observer)),
      factors_(factors),
      use_(use),
      trains_(c10::GradMode::is_enabled()),
      outer_(std::exchange(current, this)),
      was_saving_plainly_(at::SavedTensorDefaultHooks::set_tracing(true)),
      key_(kKey) {}

Hook::Hook(ForBackward /*tag*/, c10::Device device) : Hook(0, device) { only_moves_ = true; }

Hook::~Hook() {
  at::SavedTensorDefaultHooks::set_tracing(was_saving_plainly_);
  current = outer_;
}

std::vector<c10::IValue> Hook::run(const Call& call) const {
  const c10::OperatorHandle& op = call.op;
  std::vector<c10::IValue> stack = call.arguments;
  const std::string& name = op.schema().name();
  if (!device_.is_cpu()) check_domains(name_of(op), stack);
  if (name == "aten::binary_cross_entropy" && at::autocast::is_autocast_enabled(c10::kCUDA)) {
    // CUDA's autocast refuses it, where the CPU's runs it in float32.
    const c10::impl::ExcludeDispatchKeyGuard no_autocast(c10::DispatchKey::AutocastCUDA);
    for (c10::IValue& argument : stack) {
      if (argument.isTensor() && argument.toTensor().defined()) argument = argument.toTensor().to(at::kFloat);
    }
    call_on(device_, op, /*draws=*/false, stack);
  } else if (call.random_site < 0) {
    call_on(device_, op, /*draws=*/false, stack);
  } else if (name == "hfta::uniform") {
    return {uniform_draws(site_key(pass_, call.random_site), stack[0].toIntVector(), device_)};
  } else if (name == "aten::dropout" || name == "aten::dropout_") {
    const at::Tensor& x = stack[0].toTensor();
    const double rate = stack[1].toDouble();
    TORCH_CHECK(rate >= 0 && rate <= 1, "a dropout rate must be from 0 to 1, but it is ", rate);
    const at::Tensor factors = factors_like(x, [&](const at::TensorOptions& options) {
      return factors_(site_key(pass_, call.random_site), rate, x.sizes(), options);
    });
    return {name.ends_with('_') ? x.mul_(factors) : x.mul(factors)};
  } else {
    with_generator(device_, site_key(pass_, call.random_site), [&] { call_on(device_, op, /*draws=*/true, stack); });
  }
  return stack;
}

bool Hook::run_rewritten(const c10::OperatorHandle& op, std::vector<c10::IValue>& stack) const {
  const Arguments arguments = Arguments(stack).last(op.schema().arguments().size());
  Rewritten results = through_plain_dropout(op, arguments);
  if (!results && use_ != Use::kFingerprint) results = through_layers(op, arguments, use_ == Use::kRecord);
  if (!results && use_ != Use::kFingerprint && trains_) results = through_uniform_draws(op, arguments);
  if (!results && use_ == Use::kRecord) results = through_known_operators(op, arguments, device_);
  if (!results) return false;
  torch::jit::drop(stack, arguments.size());
  std::ranges::move(*results, std::back_inserter(stack));
  return true;
}

void Hook::intercept(const c10::OperatorHandle& op, std::vector<c10::IValue>* stack) {
  if (current && current->only_moves_) {
    const c10::impl::ExcludeDispatchKeyGuard top_level_only(kKey);
    return call_or_move(current->device_, op, *stack);
  }
  // Each call that these make comes back here.
  if (current && (current->run_rewritten(op, *stack) || run_with_plain_number(op, *stack))) return;
  const c10::impl::ExcludeDispatchKeyGuard top_level_only(kKey);
  Hook* hook = current;
  if (!hook) {  // A thread of LibTorch's own, which inherited the key.
    op.callBoxed(stack);
    return;
  }
  Call call{.op = op, .arguments = torch::jit::pop(*stack, op.schema().arguments().size())};
  if (draws(op, call.arguments)) call.random_site = hook->sites_++;
  name_device(hook->device_, op, call.random_site >= 0, call.arguments);
  call.run = [&] { return hook->run(call); };
  for (c10::IValue& result : hook->observer_ ? hook->observer_(call) : call.run()) stack->push_back(std::move(result));
}

// Only a hook runs it.
TORCH_LIBRARY_FRAGMENT(hfta, library) {
  library.def("uniform(int[] size) -> Tensor", {at::Tag::nondeterministic_seeded});
}

TORCH_LIBRARY_IMPL(_, TESTING_ONLY_GenericMode, library) {
  library.fallback(torch::CppFunction::makeFromBoxedFunction<&Hook::intercept>());
}

}  // namespace hfta::fused
