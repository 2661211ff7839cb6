#pragma once

#include <ATen/core/Tensor.h>
#include <torch/nn/module.h>

#include <string>
#include <utility>
#include <vector>

#include "models/network.h"

// What the files of this folder build their networks from.
namespace hfta::models {

using NamedParts = std::vector<std::pair<std::string, Network>>;

// One of LibTorch's modules, such as torch::nn::Linear.
template <typename Holder>
[[nodiscard]] Network part(const Holder& holder) {
  return {holder.ptr(), [module = holder.ptr()](const at::Tensor& x) { return module->forward(x); }};
}

// A part with no weights, which does the same in training and in evaluation.
[[nodiscard]] Network stateless(std::function<at::Tensor(const at::Tensor&)> forward);

// Parts that run one after another. Without names, they are numbered from 0, as in torch.nn.Sequential.
[[nodiscard]] Network sequence(const std::vector<Network>& parts);
[[nodiscard]] Network named_sequence(const NamedParts& parts);

// A square convolution, padded so that only its stride shrinks the image, with He's normal weights for its outputs.
[[nodiscard]] Network he_conv(int64_t inputs, int64_t outputs, int64_t kernel, int64_t stride = 1, int64_t groups = 1,
                              bool bias = false);

// From [rows, channels, height, width] to [rows, channels].
[[nodiscard]] Network channel_means();

// Throws std::invalid_argument, which names the model and the option, unless each size is at least 1.
void require_positive(const char* model, std::initializer_list<std::pair<const char*, int64_t>> sizes);

using Activation = at::Tensor (*)(const at::Tensor&);

// relu, leaky_relu, elu, gelu, silu, tanh or sigmoid. Throws std::invalid_argument for any other name.
[[nodiscard]] Activation activation_named(const std::string& name);

}  // namespace hfta::models
