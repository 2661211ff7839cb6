#include "tests/fused/solo.h"

#include <ATen/Context.h>
#include <torch/nn/utils/clip_grad.h>
#include <torch/optim/adam.h>
#include <torch/optim/adamw.h>
#include <torch/optim/rmsprop.h>
#include <torch/optim/sgd.h>

#include <algorithm>
#include <map>

#include "fused/capture/hook.h"
#include "fused/core/random.h"

namespace hfta::fused::test {
namespace {

namespace optim = torch::optim;

// The C++ API has no Adadelta. A test ties this one to numbers from Python's.
class Adadelta : public optim::SGD {
 public:
  Adadelta(const std::vector<at::Tensor>& parameters, const OptimizerSettings& settings)
      : SGD(parameters, settings.lr), settings_(settings) {}

  at::Tensor step(LossClosure /*closure*/) override {
    const c10::NoGradGuard no_grad;
    const double rho = settings_.rho;
    for (const at::Tensor& parameter : param_groups()[0].params()) {
      if (!parameter.grad().defined()) continue;
      const at::Tensor zeros = parameter.new_zeros(parameter.sizes());
      auto& [squares, changes] = averages_.try_emplace(parameter.unsafeGetTensorImpl(), zeros, zeros).first->second;
      const at::Tensor gradient = parameter.grad() + settings_.weight_decay * parameter;
      squares = rho * squares + (1 - rho) * gradient.square();
      const at::Tensor change = (changes + settings_.eps).sqrt() / (squares + settings_.eps).sqrt() * gradient;
      changes = rho * changes + (1 - rho) * change.square();
      parameter.sub_(param_groups()[0].options().get_lr() * change);
    }
    return {};
  }

 private:
  OptimizerSettings settings_;
  std::map<const void*, std::pair<at::Tensor, at::Tensor>> averages_;
};

std::shared_ptr<optim::Optimizer> optimizer_for(const std::vector<at::Tensor>& parameters, const OptimizerSettings& s) {
  switch (s.kind) {
    case OptimizerKind::kSgd:
      return std::make_shared<optim::SGD>(parameters, optim::SGDOptions(s.lr)
                                                          .momentum(s.momentum)
                                                          .nesterov(s.nesterov && s.momentum > 0)
                                                          .weight_decay(s.weight_decay));
    case OptimizerKind::kAdam:
      return std::make_shared<optim::Adam>(
          parameters, optim::AdamOptions(s.lr).betas({s.beta1, s.beta2}).eps(s.eps).weight_decay(s.weight_decay));
    case OptimizerKind::kAdamW:
      return std::make_shared<optim::AdamW>(
          parameters, optim::AdamWOptions(s.lr).betas({s.beta1, s.beta2}).eps(s.eps).weight_decay(s.weight_decay));
    case OptimizerKind::kRmsprop:
      return std::make_shared<optim::RMSprop>(
          parameters,
          optim::RMSpropOptions(s.lr).alpha(s.alpha).eps(s.eps).momentum(s.momentum).weight_decay(s.weight_decay));
    case OptimizerKind::kAdadelta:
      break;
  }
  return std::make_shared<Adadelta>(parameters, s);
}

std::vector<at::Tensor> run_with_draws(const StepFunction& function, const Batch& batch, uint64_t pass) {
  Batch own;
  for (const at::Tensor& tensor : batch) own.push_back(tensor.clone());
  const Hook hook(pass);
  return function(own);
}

}  // namespace

Solo::Solo(const Recipe& recipe) : recipe_(recipe) {
  at::manual_seed(recipe.seed);
  task_ = recipe.build();
  for (size_t phase = 0; phase < task_.phases.size(); ++phase) {
    Trainer& trainer = trainers_.emplace_back();
    std::vector<at::Tensor> tensors;
    for (const NamedTensor& weight : task_.weights) {
      if (std::ranges::count(task_.phases[phase].trains, weight.name) == 0) continue;
      trainer.parameters.push_back(weight);
      tensors.push_back(weight.tensor);
    }
    trainer.optimizer = optimizer_for(tensors, recipe.optimizers[phase]);
  }
}

Solo::Step Solo::step(const Batch& batch) {
  Step result;
  task_.set_mode(Mode::kTrain);
  for (int64_t phase = 0; phase < std::ssize(trainers_); ++phase) {
    const OptimizerSettings& settings = recipe_.optimizers[phase];
    optim::Optimizer& optimizer = *trainers_[phase].optimizer;
    optimizer.zero_grad();
    const at::Tensor loss = run_with_draws(task_.phases[phase].run, batch, pass_key(recipe_.seed, steps_, phase))[0];
    loss.backward();
    if (phase == 0) {
      result.loss = loss.item<double>();
      for (const auto& [name, tensor] : trainers_[0].parameters) {
        if (tensor.grad().defined()) result.gradients.push_back({name, tensor.grad().clone()});
      }
    }
    auto& group = optimizer.param_groups()[0];
    if (settings.clip_norm > 0) torch::nn::utils::clip_grad_norm_(group.params(), settings.clip_norm);
    group.options().set_lr(settings.lr * settings.schedule.factor(steps_));  // Schedules have a test of their own.
    optimizer.step(nullptr);
  }
  ++steps_;
  return result;
}

std::vector<double> Solo::evaluate(const Batch& batch) {
  const c10::NoGradGuard no_grad;
  task_.set_mode(Mode::kEvaluate);
  std::vector<double> metrics;
  for (const at::Tensor& output : run_with_draws(task_.evaluate, batch, pass_key(recipe_.seed, steps_, -1))) {
    metrics.push_back(output.item<double>());
  }
  return metrics;
}

std::vector<NamedTensor> Solo::weights() const {
  std::vector<NamedTensor> copies = task_.weights;
  for (NamedTensor& weight : copies) weight.tensor = weight.tensor.detach().clone();
  return copies;
}

}  // namespace hfta::fused::test
