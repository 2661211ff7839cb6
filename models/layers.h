#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "models/network.h"

// Networks written as a list of layers. A layer states only its output, and learns its input from the one before.
namespace hfta::models {
namespace layer {

// Convolutions and pools take [channels, length] or [channels, height, width], with square kernels.
struct Conv {
  int64_t channels = 1;
  int64_t kernel = 3;
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t groups = 1;
  bool bias = true;
};
struct MaxPool {
  int64_t kernel = 2;  // Also the stride.
};
struct AveragePool {
  int64_t kernel = 2;  // Also the stride.
};
struct GlobalAveragePool {};  // To a length, or a height and width, of 1.
struct Flatten {};
struct Linear {  // Over the last axis.
  int64_t outputs = 1;
};
struct BatchNorm {
  double momentum = 0.1;
  double eps = 1e-5;
};
struct GroupNorm {
  int64_t groups = 1;
};
struct LayerNorm {};  // Over the last axis.
struct Identity {};   // Keeps the places, and so the names, of the layers after it.
struct Activation {
  std::string name = "relu";  // See parts.h.
};
struct Dropout {
  double rate = 0.5;
  bool whole_channels = false;
};

}  // namespace layer

using Layer = std::variant<layer::Conv, layer::MaxPool, layer::AveragePool, layer::GlobalAveragePool, layer::Flatten,
                           layer::Linear, layer::BatchNorm, layer::GroupNorm, layer::LayerNorm, layer::Identity,
                           layer::Activation, layer::Dropout>;

// A network for batches of [rows, input...]. Weights are named by their layer's place, as in torch.nn.Sequential:
// "0.weight". Throws std::invalid_argument, which names the layer and its input, if one does not fit.
[[nodiscard]] Network make_layers(const std::vector<int64_t>& input, const std::vector<Layer>& layers);

// Three small image classifiers, from [rows, channels, size, size] to logits [rows, classes].
struct SmallCnnOptions {
  int64_t channels = 1;
  int64_t size = 28;
  int64_t classes = 10;
  int64_t width = 16;  // LeNet's second convolution has this many channels, and so has the others' first.
};

// LeNet-5, with ReLU and max pooling.
[[nodiscard]] Network make_lenet(const SmallCnnOptions& options = {});
// Three 3x3 convolutions with batch norm and ReLU. The last two halve the image and double the channels.
[[nodiscard]] Network make_convbn(const SmallCnnOptions& options = {});
// One full convolution and two depthwise-separable ones, with batch norm and ReLU, as in the first MobileNet.
[[nodiscard]] Network make_mobile(const SmallCnnOptions& options = {});

}  // namespace hfta::models
