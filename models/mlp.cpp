#include "models/mlp.h"

#include <ATen/ops/dropout.h>

#include "models/parts.h"

namespace hfta::models {

Mlp::Mlp(const MlpOptions& options) : activation_(activation_named(options.activation)), dropout_(options.dropout) {
  int64_t inputs = options.inputs;
  for (int64_t layer = 0; layer < options.depth; ++layer) {
    hidden_.push_back(register_module("hidden" + std::to_string(layer), torch::nn::Linear(inputs, options.width)));
    inputs = options.width;
  }
  output_ = register_module("output", torch::nn::Linear(inputs, options.outputs));
}

at::Tensor Mlp::forward(at::Tensor x) {
  for (auto& layer : hidden_) x = at::dropout(activation_(layer(x)), dropout_, is_training());
  return output_(x);
}

}  // namespace hfta::models
