#include "fused/graph/outline.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <c10/core/GradMode.h>
#include <fmt/format.h>

#include "fused/graph/hook.h"
#include "fused/graph/operators.h"

namespace hfta::fused {
namespace {

std::string rough_size(const at::Tensor& tensor) {
  return fmt::format("{} {:.3g}\n", c10::str(tensor.sizes()), tensor.detach().to(at::kDouble).norm().item<double>());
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

std::string outline(const Task& task, const Batch& batch) {
  std::string text;
  for (const NamedTensor& weight : task.weights) text += weight.name + rough_size(weight.tensor);
  for (const at::Tensor& tensor : task.shared) text += rough_size(tensor);
  const auto add_pass = [&](const StepFunction& function, Mode mode) {
    task.set_mode(mode);
    Batch own;
    for (const at::Tensor& tensor : batch) own.push_back(tensor.clone());
    const c10::AutoGradMode gradients(mode == Mode::kTrain);
    const Hook hook(0, c10::kCPU, [&](const Call& call) {
      text += call_text(call);
      return call.run();
    });
    check_outputs(function(own));
    if (task.after_pass) task.after_pass();
  };
  for (const Phase& phase : task.phases) add_pass(phase.run, Mode::kTrain);
  add_pass(task.evaluate, Mode::kEvaluate);
  return text;
}

}  // namespace hfta::fused
