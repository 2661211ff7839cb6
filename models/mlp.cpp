#include "models/mlp.h"

#include <ATen/ops/dropout.h>
#include <ATen/ops/elu.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/silu.h>

#include <map>
#include <stdexcept>

namespace hfta::models {
namespace {

using Activation = at::Tensor (*)(const at::Tensor&);

Activation activation_named(const std::string& name) {
  static const std::map<std::string, Activation> known = {
      {"relu", [](const at::Tensor& x) { return x.relu(); }},
      {"leaky_relu", [](const at::Tensor& x) { return at::leaky_relu(x); }},
      {"elu", [](const at::Tensor& x) { return at::elu(x); }},
      {"gelu", [](const at::Tensor& x) { return at::gelu(x); }},
      {"silu", [](const at::Tensor& x) { return at::silu(x); }},
      {"tanh", [](const at::Tensor& x) { return x.tanh(); }},
      {"sigmoid", [](const at::Tensor& x) { return x.sigmoid(); }},
  };
  if (const auto found = known.find(name); found != known.end()) return found->second;
  std::string message = "unknown activation \"" + name + "\". Use one of:";
  for (const auto& entry : known) message += " " + entry.first;
  throw std::invalid_argument(message);
}

}  // namespace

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
