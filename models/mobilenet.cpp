#include "models/mobilenet.h"

#include <ATen/ops/adaptive_avg_pool2d.h>
#include <ATen/ops/hardsigmoid.h>
#include <ATen/ops/hardswish.h>
#include <ATen/ops/relu.h>
#include <torch/nn/init.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>

#include <algorithm>
#include <array>
#include <stdexcept>

#include "models/parts.h"

namespace hfta::models {
namespace {

struct Bottleneck {
  int64_t kernel, expanded, outputs;
  bool excites;
  Activation activation;
  int64_t stride;
};

// Table 1 of "Searching for MobileNetV3" (Howard et al., 2019).
constexpr std::array<Bottleneck, 15> kLargeBottlenecks = {{
    {3, 16, 16, false, at::relu, 1},
    {3, 64, 24, false, at::relu, 2},
    {3, 72, 24, false, at::relu, 1},
    {5, 72, 40, true, at::relu, 2},
    {5, 120, 40, true, at::relu, 1},
    {5, 120, 40, true, at::relu, 1},
    {3, 240, 80, false, at::hardswish, 2},
    {3, 200, 80, false, at::hardswish, 1},
    {3, 184, 80, false, at::hardswish, 1},
    {3, 184, 80, false, at::hardswish, 1},
    {3, 480, 112, true, at::hardswish, 1},
    {3, 672, 112, true, at::hardswish, 1},
    {5, 672, 160, true, at::hardswish, 2},
    {5, 960, 160, true, at::hardswish, 1},
    {5, 960, 160, true, at::hardswish, 1},
}};

// The nearest multiple of 8, or the next one if that would lose more than a tenth.
int64_t rounded_channels(double wanted) {
  const int64_t nearest = std::max<int64_t>(8, static_cast<int64_t>(wanted + 4) / 8 * 8);
  return static_cast<double>(nearest) < 0.9 * wanted ? nearest + 8 : nearest;
}

// `conv`, which has `outputs` channels, then batch norm, and then any activation.
Network normalised(const Network& conv, int64_t outputs, Activation activation = nullptr) {
  const torch::nn::BatchNorm2d norm(torch::nn::BatchNormOptions(outputs).eps(1e-3));
  return activation ? sequence({conv, part(norm), stateless(activation)}) : sequence({conv, part(norm)});
}

// Squeeze-and-excitation: scales each channel by a function of all channels' means.
Network excitation(int64_t channels) {
  const int64_t squeezed = rounded_channels(static_cast<double>(channels) / 4);
  const Network gate = named_sequence({{"fc1", he_conv(channels, squeezed, 1, 1, 1, /*bias=*/true)},
                                       {"activation", stateless(at::relu)},
                                       {"fc2", he_conv(squeezed, channels, 1, 1, 1, /*bias=*/true)}});
  return {gate.module, [=](const at::Tensor& x) {
            return x.mul(at::hardsigmoid(gate.forward(at::adaptive_avg_pool2d(x, {1, 1}))));
          }};
}

Network inverted_residual(int64_t inputs, const Bottleneck& b) {
  std::vector<Network> parts;
  if (b.expanded != inputs) parts.push_back(normalised(he_conv(inputs, b.expanded, 1), b.expanded, b.activation));
  parts.push_back(
      normalised(he_conv(b.expanded, b.expanded, b.kernel, b.stride, b.expanded), b.expanded, b.activation));
  if (b.excites) parts.push_back(excitation(b.expanded));
  parts.push_back(normalised(he_conv(b.expanded, b.outputs, 1), b.outputs));
  Network body = named_sequence({{"block", sequence(parts)}});
  if (b.stride != 1 || inputs != b.outputs) return body;
  return {body.module, [=](const at::Tensor& x) { return body.forward(x).add(x); }};
}

Network small_linear(int64_t inputs, int64_t outputs) {
  torch::nn::Linear layer(inputs, outputs);
  torch::nn::init::normal_(layer->weight, 0, 0.01);
  torch::nn::init::zeros_(layer->bias);
  return part(layer);
}

}  // namespace

Network make_mobilenet_v3(const MobileNetOptions& options) {
  require_positive("mobilenet", {{"channels", options.channels}, {"classes", options.classes}});
  if (!(options.multiplier > 0)) throw std::invalid_argument("mobilenet: `multiplier` must be above 0");
  const auto scaled = [&](int64_t size) { return rounded_channels(static_cast<double>(size) * options.multiplier); };

  int64_t channels = scaled(16);
  std::vector<Network> features = {normalised(he_conv(options.channels, channels, 3, 2), channels, at::hardswish)};
  for (Bottleneck bottleneck : kLargeBottlenecks) {
    bottleneck.expanded = scaled(bottleneck.expanded);
    bottleneck.outputs = scaled(bottleneck.outputs);
    features.push_back(inverted_residual(std::exchange(channels, bottleneck.outputs), bottleneck));
  }
  features.push_back(normalised(he_conv(channels, 6 * channels, 1), 6 * channels, at::hardswish));

  const int64_t hidden = scaled(1280);
  const Network classifier =
      sequence({small_linear(6 * channels, hidden), stateless(at::hardswish), part(torch::nn::Dropout(options.dropout)),
                small_linear(hidden, options.classes)});
  return named_sequence({{"features", sequence(features)}, {"avgpool", channel_means()}, {"classifier", classifier}});
}

}  // namespace hfta::models
