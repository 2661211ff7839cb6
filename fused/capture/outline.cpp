#include "fused/capture/outline.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/linspace.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "fused/capture/gradients.h"
#include "fused/capture/hook.h"
#include "fused/core/tensors.h"
#include "fused/graph/schemas.h"

namespace hfta::fused {
namespace {

at::Tensor numbers_of(const at::Tensor& tensor) { return widened(tensor.detach().cpu().to_dense()); }

std::string rough_size(const at::Tensor& tensor) {
  return fmt::format("{} {:.3g}\n", c10::str(tensor.sizes()), numbers_of(tensor).norm().item<double>());
}

// It changes with the values' signs and order too. Nothing in it cancels, so rounding moves it little.
std::string rough_values(const at::Tensor& tensor) {
  const bool is_wrapper = tensor.layout() == at::kStrided && !tensor.has_storage();  // As under vmap.
  if (tensor.numel() == 0 || is_wrapper || tensor.is_nested() || tensor.is_quantized()) return "\n";
  const at::Tensor all = numbers_of(tensor).flatten();
  const at::Tensor ramp = at::linspace(1, 2, all.numel(), at::kDouble);
  const at::Tensor finite = all.nan_to_num(0, 0, 0);
  const auto weighed = [&](const at::Tensor& values) { return values.mul(ramp).sum().item<double>(); };
  return fmt::format("{:.5g} {:.5g} {:.5g}\n", weighed(finite.abs()), weighed(finite.add(finite.abs().max())),
                     weighed(all.isfinite()));
}

std::string call_text(const Call& call) {
  std::string text = name_of(call.op);
  for (const c10::IValue& argument : call.arguments) {
    if (argument.isDouble()) text += fmt::format(" {:.6g}", argument.toDouble());
    if (argument.isInt() || argument.isBool() || argument.isIntList() || argument.isString()) {
      text += c10::str(" ", argument);
    }
  }
  for (const at::Tensor& tensor : tensors_in(call.arguments)) {
    if (tensor.defined() && !tensor.is_nested()) text += c10::str(" ", tensor.sizes());
  }
  return text + "\n";
}

}  // namespace

Outline outline(const Task& task, const Batch& batch) {
  Outline result;
  std::map<const c10::TensorImpl*, at::Tensor> known;  // It holds them, so that no address is used again.
  const auto is_new = [&](const at::Tensor& tensor) {
    return tensor.defined() && known.emplace(tensor.unsafeGetTensorImpl(), tensor).second;
  };
  for (const auto& [name, tensor] : task.weights) {
    result.calls += name + rough_size(tensor);
    if (is_new(tensor) && !tensor.requires_grad()) result.constants += rough_values(tensor);
  }
  for (const at::Tensor& tensor : task.shared) {
    result.calls += rough_size(tensor);
    is_new(tensor);
  }
  const auto observe = [&](const Call& call) {
    result.calls += call_text(call);
    result.may_branch |= reads_to_host(call.op, call.arguments);
    for (const at::Tensor& tensor : tensors_in(call.arguments)) {
      // `torch.tensor` fills its memory between two calls.
      if (is_new(tensor) || call.op.schema().name() == "aten::lift_fresh") result.constants += rough_values(tensor);
    }
    std::vector<c10::IValue> results = call.run();
    std::ranges::for_each(tensors_in(results), is_new);
    return results;
  };
  const auto add_pass = [&](const StepFunction& function, Mode mode) {
    task.set_mode(mode);
    Batch own;
    for (const at::Tensor& tensor : batch) is_new(own.emplace_back(tensor.clone()));
    const c10::AutoGradMode gradients(mode == Mode::kTrain);
    std::vector<at::Tensor> outputs;
    const Findings findings = task.around_pass(0, /*is_watched=*/true, [&] {
      const Hook hook(0, c10::kCPU, observe, dropout_factors, Hook::Use::kFingerprint);
      check_outputs(outputs = function(own));
      if (task.after_pass) task.after_pass();
    });
    result.may_branch |= !findings.refusal.empty() || has_own_backward_code(outputs[0]);
  };
  for (const Phase& phase : task.phases) add_pass(phase.run, Mode::kTrain);
  add_pass(task.evaluate, Mode::kEvaluate);
  return result;
}

}  // namespace hfta::fused
