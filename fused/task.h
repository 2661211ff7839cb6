#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace torch::nn {
class Module;
}

namespace hfta::fused {

// The tensors of one step, such as features and targets. Axis 0 of the first counts the rows.
using Batch = std::vector<at::Tensor>;

// Ordinary LibTorch code from a batch to a loss and then any metrics, each a mean over the rows with no dimensions.
// After those may come one tensor of any shape, such as the logits: see Array::evaluate.
using StepFunction = std::function<std::vector<at::Tensor>(const Batch&)>;

// Throws std::invalid_argument unless `outputs` are what a step function must return.
void check_outputs(const std::vector<at::Tensor>& outputs);

struct NamedTensor {
  std::string name;
  at::Tensor tensor;
};

// One loss and one optimizer step. Ordinary training has one phase; a GAN has two.
struct Phase {
  StepFunction run;
  std::vector<std::string> trains;  // Names of weights. No weight is in two phases.
};

enum class Mode { kTrain, kEvaluate };

// One trial's model, as if it were to train alone. The functions must change `weights` in place only.
struct Task {
  std::vector<NamedTensor> weights;  // Parameters, then buffers, under the module's own names.
  std::vector<Phase> phases;
  StepFunction evaluate;
  std::function<void(Mode)> set_mode;
  // Frozen tensors that all trials read, such as a pretrained base. They are in no checkpoint, and are moved, in
  // place, to the device that trains.
  std::vector<at::Tensor> shared;
  // If it is set, it follows each step function and its backward pass, so it may write to buffers that those needed.
  std::function<void()> after_pass;
};

// A task of one phase, which trains every parameter of `module` that requires a gradient.
[[nodiscard]] Task make_task(const std::shared_ptr<torch::nn::Module>& module, StepFunction train,
                             StepFunction evaluate);

}  // namespace hfta::fused
