#include "models/layers.h"

#include <ATen/ops/adaptive_avg_pool1d.h>
#include <ATen/ops/adaptive_avg_pool2d.h>
#include <ATen/ops/avg_pool1d.h>
#include <ATen/ops/avg_pool2d.h>
#include <ATen/ops/feature_dropout.h>
#include <ATen/ops/max_pool1d.h>
#include <ATen/ops/max_pool2d.h>
#include <torch/nn/modules/batchnorm.h>
#include <torch/nn/modules/conv.h>
#include <torch/nn/modules/dropout.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>

#include <stdexcept>

#include "models/parts.h"

namespace hfta::models {
namespace {

namespace nn = torch::nn;

// Makes layers in their order, and keeps track of the shape of one row. Throws std::invalid_argument.
class LayerMaker {
 public:
  explicit LayerMaker(std::vector<int64_t> input) : shape_(std::move(input)) {}

  [[nodiscard]] const std::vector<int64_t>& shape() const { return shape_; }

  Network operator()(const layer::Conv& conv) {
    require_positive("conv", {{"channels", conv.channels}, {"stride", conv.stride}, {"groups", conv.groups}});
    if (conv.padding < 0) throw std::invalid_argument("conv: `padding` must not be negative");
    require_groups(shape_[0], conv.groups);
    require_groups(conv.channels, conv.groups);
    slide("conv", conv.kernel, conv.stride, conv.padding);
    const int64_t inputs = std::exchange(shape_[0], conv.channels);
    const auto filled = [&](auto options) {
      return options.stride(conv.stride).padding(conv.padding).groups(conv.groups).bias(conv.bias);
    };
    if (is_image()) return part(nn::Conv2d(filled(nn::Conv2dOptions(inputs, conv.channels, conv.kernel))));
    return part(nn::Conv1d(filled(nn::Conv1dOptions(inputs, conv.channels, conv.kernel))));
  }

  Network operator()(const layer::MaxPool& pool) {
    slide("max pool", pool.kernel, pool.kernel, 0);
    return stateless([image = is_image(), k = pool.kernel](const at::Tensor& x) {
      return image ? at::max_pool2d(x, {k, k}, {k, k}, {0, 0}, {1, 1}) : at::max_pool1d(x, k, k);
    });
  }

  Network operator()(const layer::AveragePool& pool) {
    slide("average pool", pool.kernel, pool.kernel, 0);
    return stateless([image = is_image(), k = pool.kernel](const at::Tensor& x) {
      return image ? at::avg_pool2d(x, {k, k}, {k, k}, {0, 0}) : at::avg_pool1d(x, k, k);
    });
  }

  Network operator()(const layer::GlobalAveragePool& /*pool*/) {
    require_places("global average pool");
    std::fill(shape_.begin() + 1, shape_.end(), 1);
    return stateless([image = is_image()](const at::Tensor& x) {
      return image ? at::adaptive_avg_pool2d(x, {1, 1}) : at::adaptive_avg_pool1d(x, 1);
    });
  }

  Network operator()(const layer::Flatten& /*flatten*/) {
    shape_ = {c10::multiply_integers(shape_)};
    return stateless([](const at::Tensor& x) { return x.flatten(1); });
  }

  Network operator()(const layer::Linear& linear) {
    require_positive("linear", {{"outputs", linear.outputs}});
    return part(nn::Linear(std::exchange(shape_.back(), linear.outputs), linear.outputs));
  }

  Network operator()(const layer::BatchNorm& norm) const {
    const auto options = nn::BatchNormOptions(shape_[0]).momentum(norm.momentum).eps(norm.eps);
    return is_image() ? part(nn::BatchNorm2d(options)) : part(nn::BatchNorm1d(options));
  }

  Network operator()(const layer::GroupNorm& norm) const {
    require_positive("group norm", {{"groups", norm.groups}});
    require_groups(shape_[0], norm.groups);
    return part(nn::GroupNorm(norm.groups, shape_[0]));
  }

  Network operator()(const layer::LayerNorm& /*norm*/) const {
    return part(nn::LayerNorm(nn::LayerNormOptions({shape_.back()})));
  }

  Network operator()(const layer::Identity& /*identity*/) const {
    return stateless([](const at::Tensor& x) { return x; });
  }

  Network operator()(const layer::Activation& activation) const { return stateless(activation_named(activation.name)); }

  Network operator()(const layer::Dropout& dropout) const {
    if (!(dropout.rate >= 0 && dropout.rate <= 1)) throw std::invalid_argument("dropout: `rate` must be from 0 to 1");
    if (!dropout.whole_channels) return part(nn::Dropout(dropout.rate));
    auto module = std::make_shared<nn::Module>();
    return {module, [module, rate = dropout.rate](const at::Tensor& x) {
              return at::feature_dropout(x, rate, module->is_training());
            }};
  }

 private:
  [[nodiscard]] bool is_image() const { return shape_.size() == 3; }

  void require_places(const char* kind) const {
    if (shape_.size() > 1) return;
    throw std::invalid_argument(c10::str(kind, ": needs [channels, length] or [channels, height, width]"));
  }

  static void require_groups(int64_t channels, int64_t groups) {
    if (channels % groups == 0) return;
    throw std::invalid_argument(c10::str(channels, " channels do not split into ", groups, " equal groups"));
  }

  // Moves a window over the axes that follow the channels.
  void slide(const char* kind, int64_t kernel, int64_t stride, int64_t padding) {
    require_places(kind);
    require_positive(kind, {{"kernel", kernel}});
    for (size_t axis = 1; axis < shape_.size(); ++axis) {
      const int64_t room = shape_[axis] + 2 * padding - kernel;
      if (room < 0) throw std::invalid_argument(c10::str(kind, ": a kernel of ", kernel, " is larger than its input"));
      shape_[axis] = room / stride + 1;
    }
  }

  std::vector<int64_t> shape_;
};

// Batch norm and ReLU follow each convolution, and a linear layer reads the mean of each channel.
Network normalised_stack(const SmallCnnOptions& options, std::initializer_list<layer::Conv> convolutions) {
  std::vector<Layer> layers;
  for (layer::Conv conv : convolutions) {
    conv.padding = conv.kernel / 2;
    conv.bias = false;
    layers.insert(layers.end(), {conv, layer::BatchNorm{}, layer::Activation{}});
  }
  layers.insert(layers.end(), {layer::GlobalAveragePool{}, layer::Flatten{}, layer::Linear{options.classes}});
  return make_layers({options.channels, options.size, options.size}, layers);
}

}  // namespace

Network make_layers(const std::vector<int64_t>& input, const std::vector<Layer>& layers) {
  if (input.empty() || input.size() > 3 || std::ranges::min(input) < 1) {
    throw std::invalid_argument(
        c10::str("an input must have one to three axes, none empty, but it is ", at::IntArrayRef(input)));
  }
  LayerMaker maker(input);
  std::vector<Network> parts;
  for (const Layer& one : layers) {
    const std::vector<int64_t> given = maker.shape();
    try {
      parts.push_back(std::visit(maker, one));
    } catch (const std::invalid_argument& error) {
      throw std::invalid_argument(
          c10::str("layer ", parts.size(), ", whose input is ", at::IntArrayRef(given), ": ", error.what()));
    }
  }
  return sequence(parts);
}

Network make_lenet(const SmallCnnOptions& options) {
  const layer::Activation relu;
  return make_layers({options.channels, options.size, options.size},
                     {layer::Conv{.channels = 6, .kernel = 5, .padding = 2}, relu, layer::MaxPool{},
                      layer::Conv{.channels = options.width, .kernel = 5}, relu, layer::MaxPool{}, layer::Flatten{},
                      layer::Linear{120}, relu, layer::Linear{84}, relu, layer::Linear{options.classes}});
}

Network make_convbn(const SmallCnnOptions& options) {
  const int64_t width = options.width;
  return normalised_stack(
      options, {{.channels = width}, {.channels = 2 * width, .stride = 2}, {.channels = 4 * width, .stride = 2}});
}

Network make_mobile(const SmallCnnOptions& options) {
  const int64_t width = options.width;
  return normalised_stack(options, {{.channels = width, .stride = 2},
                                    {.channels = width, .groups = width},
                                    {.channels = 2 * width, .kernel = 1},
                                    {.channels = 2 * width, .stride = 2, .groups = 2 * width},
                                    {.channels = 4 * width, .kernel = 1}});
}

}  // namespace hfta::models
