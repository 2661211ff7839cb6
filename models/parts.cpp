#include "models/parts.h"

#include <ATen/ops/adaptive_avg_pool2d.h>
#include <ATen/ops/elu.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/leaky_relu.h>
#include <ATen/ops/silu.h>
#include <torch/nn/init.h>
#include <torch/nn/modules/conv.h>

#include <map>
#include <stdexcept>

namespace hfta::models {

Network stateless(std::function<at::Tensor(const at::Tensor&)> forward) {
  return {std::make_shared<torch::nn::Module>(), std::move(forward)};
}

Network sequence(const std::vector<Network>& parts) {
  NamedParts numbered;
  for (const Network& one : parts) numbered.emplace_back(std::to_string(numbered.size()), one);
  return named_sequence(numbered);
}

Network named_sequence(const NamedParts& parts) {
  auto module = std::make_shared<torch::nn::Module>();
  for (const auto& [name, one] : parts) module->register_module(name, one.module);
  return {module, [parts](at::Tensor x) {
            for (const auto& named : parts) x = named.second.forward(x);
            return x;
          }};
}

Network he_conv(int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride, int64_t groups, bool bias) {
  torch::nn::Conv2d conv(
      torch::nn::Conv2dOptions(inputs, outputs, kernel).stride(stride).padding(kernel / 2).groups(groups).bias(bias));
  torch::nn::init::kaiming_normal_(conv->weight, 0, torch::kFanOut, torch::kReLU);
  if (bias) torch::nn::init::zeros_(conv->bias);
  return part(conv);
}

Network channel_means() {
  return stateless([](const at::Tensor& x) { return at::adaptive_avg_pool2d(x, {1, 1}).flatten(1); });
}

void require_positive(const char* model, std::initializer_list<std::pair<const char*, int64_t>> sizes) {
  for (const auto& [name, size] : sizes) {
    if (size < 1) throw std::invalid_argument(c10::str(model, ": `", name, "` must be at least 1, but it is ", size));
  }
}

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

}  // namespace hfta::models
