#include "bench/throughput/learner.h"

#include <torch/optim/adam.h>

#include <algorithm>

#include "fused/core/device.h"

namespace hfta::bench {
namespace {

class ArrayLearner : public Learner {
 public:
  explicit ArrayLearner(fused::Array array) : array_(std::move(array)) {}

  std::vector<double> train(std::span<const fused::Batch> batches) override {
    for (const fused::Batch& batch : batches) array_.train_step(batch);
    return array_.take_train_loss();
  }
  [[nodiscard]] std::string why_eager() const override { return array_.why_eager(); }

 private:
  fused::Array array_;
};

class SerialLearner : public Learner {
 public:
  SerialLearner(const fused::Recipe& recipe, c10::Device device)
      : task_(recipe.build()), device_(device), precision_(recipe.precision) {
    for (const auto& [name, tensor] : task_.weights) tensor.set_data(tensor.detach().to(device));
    for (size_t phase = 0; phase < task_.phases.size(); ++phase) {
      std::vector<at::Tensor> parameters;
      for (const std::string& name : task_.phases[phase].trains) {
        parameters.push_back(std::ranges::find(task_.weights, name, &fused::NamedTensor::name)->tensor);
      }
      optimizers_.push_back(std::make_unique<torch::optim::Adam>(parameters, recipe.optimizers[phase].lr));
    }
  }

  std::vector<double> train(std::span<const fused::Batch> batches) override {
    const fused::DeviceLock device_lock(device_, precision_);  // Allows TF32 where an array would.
    at::Tensor loss;
    for (const fused::Batch& batch : batches) {
      for (size_t phase = 0; phase < optimizers_.size(); ++phase) {
        optimizers_[phase]->zero_grad();
        loss = task_.phases[phase].run(batch)[0];
        loss.backward();
        optimizers_[phase]->step();
      }
    }
    return {loss.item<double>()};
  }

 private:
  fused::Task task_;
  c10::Device device_;
  fused::Precision precision_;
  std::vector<std::unique_ptr<torch::optim::Adam>> optimizers_;  // One per phase.
};

}  // namespace

std::unique_ptr<Learner> make_learner(fused::Array array) { return std::make_unique<ArrayLearner>(std::move(array)); }

std::unique_ptr<Learner> make_serial_learner(const fused::Recipe& recipe, c10::Device device) {
  if (fused::half_type_of(recipe.precision)) throw std::runtime_error("--serial takes --precision fp32 or tf32");
  return std::make_unique<SerialLearner>(recipe, device);
}

}  // namespace hfta::bench
