// Gives the device every operator that has a kernel for the CPU. That kernel does the work, when its stream gets to it.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/empty_strided.h>
#include <ATen/ops/full.h>
#include <c10/core/DeviceGuard.h>
#include <torch/library.h>

#include <set>

#include "tests/simulated_gpu/streams.h"
#include "tests/simulated_gpu/tensors.h"

namespace hfta::simulated {
namespace {

using Stack = std::vector<c10::IValue>;
using Change = std::function<at::Tensor(const at::Tensor&)>;

// With each defined tensor changed, those in lists too.
c10::IValue changed(const c10::IValue& value, const Change& change) {
  if (value.isTensor()) return value.toTensor().defined() ? change(value.toTensor()) : value;
  if (!value.isTensorList() && !value.isOptionalTensorList()) return value;
  c10::impl::GenericList list(value.toList().elementType());
  for (const c10::IValue& one : value.toListRef()) list.push_back(changed(one, change));
  return list;
}

Stack changed(Stack values, const Change& change) {
  for (c10::IValue& value : values) value = changed(value, change);
  return values;
}

std::vector<at::Tensor> tensors_in(const Stack& values) {
  std::vector<at::Tensor> tensors;
  changed(values, [&](const at::Tensor& tensor) { return tensors.emplace_back(tensor); });
  return tensors;
}

c10::Device device_of(const Stack& arguments) {
  for (const at::Tensor& tensor : tensors_in(arguments)) {
    if (tensor.is_cuda()) return tensor.device();
  }
  return with_index(std::ranges::find_if(arguments, &c10::IValue::isDevice)->toDevice());
}

// CUDA takes from the host a single number in arithmetic, and the indices of `x[...]`. It refuses any other mix.
Stack without_host_tensors(const c10::FunctionSchema& schema, bool is_pointwise, Stack arguments, c10::Device device) {
  for (size_t place = 0; place < arguments.size(); ++place) {
    const c10::Argument& declared = schema.arguments()[place];
    const bool is_written = declared.alias_info() && declared.alias_info()->isWrite();
    const bool takes_number = (is_pointwise || declared.name().starts_with("value")) && !is_written;
    arguments[place] = changed(arguments[place], [&](const at::Tensor& tensor) {
      if (tensor.device() == device) return tensor;
      if (tensor.is_cpu() && arguments[place].isOptionalTensorList()) return tensor.to(device);
      if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) return tensor;
      TORCH_CHECK(tensor.is_cpu() && tensor.dim() == 0 && takes_number,
                  "Expected all tensors to be on the same device, but found at least two devices, ", device, " and ",
                  tensor.device(), "! (argument ", declared.name(), " of ", schema.name(), ")");
      return tensor;
    });
  }
  return arguments;
}

// Whether the host needs the arguments' numbers to know the results, or their shapes.
bool must_wait(const c10::OperatorHandle& op, const Stack& arguments) {
  for (const c10::IValue& argument : arguments) {
    if (!argument.isOptionalTensorList()) continue;
    return std::ranges::any_of(tensors_in({argument}), [](const at::Tensor& index) { return index.itemsize() == 1; });
  }
  return op.hasTag(at::Tag::dynamic_output_shape) ||
         std::ranges::any_of(op.schema().returns(), [](const c10::Argument& result) {
           return result.type()->kind() != c10::TypeKind::TensorType &&
                  result.type()->kind() != c10::TypeKind::ListType;
         });
}

// The device's draws are not the CPU's, even from the same seed.
std::optional<uint64_t> take_seed(const c10::OperatorHandle& op, const Stack& arguments, c10::Device device) {
  const std::optional<int> place = op.schema().argumentIndexWithName("generator");
  if (!place) return std::nullopt;
  TORCH_CHECK(arguments[*place].isNone(), "Expected a 'cuda' device type for generator but found 'cpu'");
  TORCH_CHECK(recording_pool(current_stream(device)) == 0,
              "Attempt to increase offset for a CUDA generator not in capture mode.");
  return at::globalContext().defaultGenerator(device).get<at::CPUGeneratorImpl>()->random64();
}

Stack run_on_cpu(const c10::OperatorHandle& op, Stack stack, std::optional<uint64_t> seed) {
  const c10::impl::ForceDispatchKeyGuard plain(c10::default_included_set,
                                               c10::default_excluded_set | c10::autograd_dispatch_keyset);
  if (seed) stack[*op.schema().argumentIndexWithName("generator")] = at::detail::createCPUGenerator(*seed);
  for (c10::IValue& argument : stack) {
    if (argument.isDevice()) argument = c10::Device(c10::kCPU);
  }
  op.callBoxed(stack);
  return stack;
}

// What a call does to shapes. Its tensors have no memory.
struct Outcome {
  std::vector<at::Tensor> arguments;  // After the call.
  Stack results;                      // One that is an argument is the same tensor.
};

Outcome rehearse(const c10::OperatorHandle& op, const Stack& stand_ins, std::optional<uint64_t> seed) {
  const std::vector<at::Tensor> given = tensors_in(stand_ins);
  const Stack results = run_on_cpu(op, stand_ins, seed);
  const auto shape_of = [](const at::Tensor& x) {
    return at::Tensor(at::detail::empty_strided_meta(x.sizes(), x.strides(), x.scalar_type()));
  };
  Outcome outcome;
  for (const at::Tensor& tensor : given) outcome.arguments.push_back(shape_of(tensor));
  outcome.results = changed(results, [&](const at::Tensor& result) {
    const auto same = std::ranges::find_if(given, [&](const at::Tensor& one) { return one.is_same(result); });
    return same != given.end() && op.schema().is_mutable() ? outcome.arguments[same - given.begin()] : shape_of(result);
  });
  return outcome;
}

at::Tensor filled_like(const at::Tensor& tensor, int number) {
  if (tensor.is_cpu()) return tensor;
  const size_t count = at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), 1);
  return at::full({static_cast<int64_t>(count)}, number, tensor.dtype()).as_strided(tensor.sizes(), tensor.strides());
}

// Learnt by a call on zeros, or on ones if it cannot take those. What fails on both is a mistake that CUDA sees at
// once.
Outcome outcome_by_shapes(const c10::OperatorHandle& op, const Stack& arguments, std::optional<uint64_t> seed) {
  std::ostringstream key;
  key << op.operator_name();
  for (const c10::IValue& argument : arguments) {
    const std::vector<at::Tensor> tensors = tensors_in({argument});
    for (const at::Tensor& x : tensors) {
      key << x.sizes() << x.strides() << x.scalar_type() << x.unsafeGetTensorImpl()->is_wrapped_number();
    }
    if (argument.isOptionalTensorList()) {
      for (const c10::IValue& one : argument.toListRef()) key << (one.isTensor() && one.toTensor().defined());
    }
    if (tensors.empty() && !argument.isTensor()) key << argument;
    key << ';';
  }
  static auto& known = *new std::unordered_map<std::string, Outcome>;
  const auto held = lock();
  if (const auto found = known.find(key.str()); found != known.end()) return found->second;
  const auto on = [&](int number) {
    return rehearse(op, changed(arguments, [=](const at::Tensor& x) { return filled_like(x, number); }), seed);
  };
  try {
    return known[key.str()] = on(0);
  } catch (const c10::Error&) {
    return known[key.str()] = on(1);
  }
}

Outcome outcome_by_numbers(const c10::OperatorHandle& op, const Stack& arguments, std::optional<uint64_t> seed) {
  Outcome outcome;
  wait_and_read(device_of(arguments), [&] {
    const auto copy = [](const at::Tensor& x) { return x.is_cpu() ? x : by_address(x).clone(); };
    outcome = rehearse(op, changed(arguments, copy), seed);
  });
  return outcome;
}

// A number from the host goes by value.
at::Tensor for_kernel(const at::Tensor& tensor) {
  if (tensor.is_cuda()) return by_address(tensor);
  at::Tensor number = tensor.clone();
  if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) number.unsafeGetTensorImpl()->set_wrapped_number(true);
  return number;
}

// As the switches stand when the call is made.
bool uses_tf32(const std::string& name) {
  static const std::set<std::string> products = {"aten::mm", "aten::bmm", "aten::addmm", "aten::baddbmm"};
  const bool is_product = products.contains(name);
  const at::Float32Op kind = is_product ? at::Float32Op::MATMUL : at::Float32Op::CONV;
  return (is_product || name.starts_with("aten::convolution")) &&
         at::globalContext().float32Precision(at::Float32Backend::CUDA, kind) == at::Float32Precision::TF32;
}

// To 11 bits, by Veltkamp's splitting.
at::Tensor rounded_to_tf32(const at::Tensor& x) {
  if (x.scalar_type() != at::kFloat) return x;
  const at::Tensor scaled = x.mul((1 << 13) + 1);
  return scaled.sub(scaled.sub(x));
}

void run_on_device(const c10::OperatorHandle& op, Stack* stack) {
  const c10::impl::ExcludeDispatchKeyGuard below_autograd(c10::autograd_dispatch_keyset_with_ADInplaceOrView);
  Stack arguments = torch::jit::pop(*stack, op.schema().arguments().size());
  const c10::Device device = device_of(arguments);
  const c10::DeviceGuard guard(device);
  arguments = without_host_tensors(op.schema(), op.hasTag(at::Tag::pointwise), std::move(arguments), device);
  const std::optional<uint64_t> seed = take_seed(op, arguments, device);
  const Outcome outcome = (must_wait(op, arguments) ? outcome_by_numbers : outcome_by_shapes)(op, arguments, seed);

  const std::vector<at::Tensor> given = tensors_in(arguments);
  for (size_t i = 0; i < given.size(); ++i) {
    const at::Tensor& after = outcome.arguments[i];
    if (after.sizes() != given[i].sizes()) given[i].resize_(after.sizes()).as_strided_(after.sizes(), after.strides());
  }
  std::vector<at::Tensor> made;  // For each result. Undefined if that is an argument.
  const Stack results = changed(outcome.results, [&](const at::Tensor& shape) {
    const auto same = std::ranges::find_if(outcome.arguments, [&](const at::Tensor& x) { return x.is_same(shape); });
    if (same != outcome.arguments.end()) {
      made.emplace_back();
      return given[same - outcome.arguments.begin()];
    }
    at::Tensor result = at::empty_strided(shape.sizes(), shape.strides(), shape.options().device(device));
    made.push_back(by_address(result));
    return result;
  });
  stack->insert(stack->end(), results.begin(), results.end());
  if (made.empty() && !op.schema().is_mutable()) return;

  const bool rounds = !op.schema().is_mutable() && uses_tf32(op.schema().name());
  launch(device, [op, seed, made, rounds, inputs = changed(arguments, for_kernel)] {
    const std::vector<at::Tensor> got =
        tensors_in(run_on_cpu(op, rounds ? changed(inputs, rounded_to_tf32) : inputs, seed));
    for (size_t i = 0; i < made.size(); ++i) {
      if (made[i].defined()) made[i].copy_(got[i]);
    }
  });
}

// The CPU's kernels for these touch no numbers, and suit any device.
void change_view(const c10::OperatorHandle& op, Stack* stack) {
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

bool is_about_views(const c10::FunctionSchema& schema) {
  const c10::AliasInfo* const alias = schema.returns().empty() ? nullptr : schema.returns()[0].alias_info();
  return (alias && !alias->isWrite()) || schema.name() == "aten::set_" || schema.name() == "aten::is_set_to";
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, CUDA, library) {
  static const std::set<std::string> written_apart = {"aten::empty", "aten::empty_strided", "aten::resize_",
                                                      "aten::native_dropout"};
  // These choose a kernel by the device, so they have none for the CPU alone.
  static const std::set<std::string> choosers = {"aten::convolution", "aten::convolution_backward"};
  for (const c10::OperatorName& name : c10::Dispatcher::singleton().getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op = c10::Dispatcher::singleton().findSchema(name);
    if (!op || !name.name.starts_with("aten::") || written_apart.contains(name.name)) continue;
    const bool chooses = choosers.contains(name.name) && name.overload_name.empty();
    if (!chooses && !op->hasKernelForDispatchKey(c10::DispatchKey::CPU)) continue;
    library.impl(c10::toString(name).c_str(), is_about_views(op->schema())
                                                  ? torch::CppFunction::makeFromBoxedFunction<&change_view>()
                                                  : torch::CppFunction::makeFromBoxedFunction<&run_on_device>());
  }
}

}  // namespace hfta::simulated
