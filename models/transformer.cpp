#include "models/transformer.h"

#include <ATen/ops/dropout.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/randn.h>
#include <ATen/ops/scaled_dot_product_attention.h>
#include <ATen/ops/zeros.h>
#include <torch/nn/init.h>
#include <torch/nn/modules/embedding.h>
#include <torch/nn/modules/linear.h>
#include <torch/nn/modules/normalization.h>

#include <optional>
#include <stdexcept>

#include "models/parts.h"

namespace hfta::models {
namespace {

namespace nn = torch::nn;

constexpr double kEmbeddingDeviation = 0.02;
constexpr double kBertEps = 1e-12;

struct EncoderOptions {
  int64_t width;
  int64_t heads;
  int64_t feedforward;
  double dropout;
  Activation activation;
  double eps;
  bool causal;
};

nn::LayerNorm layer_norm_of(int64_t width, double eps) { return nn::LayerNorm(nn::LayerNormOptions({width}).eps(eps)); }

class EncoderLayer : public nn::Module {
 public:
  explicit EncoderLayer(const EncoderOptions& options)
      : options_(options),
        in_proj_(register_module("in_proj", nn::Linear(options.width, 3 * options.width))),
        out_proj_(register_module("out_proj", nn::Linear(options.width, options.width))),
        linear1_(register_module("linear1", nn::Linear(options.width, options.feedforward))),
        linear2_(register_module("linear2", nn::Linear(options.feedforward, options.width))),
        norm1_(register_module("norm1", layer_norm_of(options.width, options.eps))),
        norm2_(register_module("norm2", layer_norm_of(options.width, options.eps))) {
    nn::init::xavier_uniform_(in_proj_->weight);
    nn::init::zeros_(in_proj_->bias);
    nn::init::zeros_(out_proj_->bias);
  }

  // x is [rows, length, width]. `visible` is false for the keys that no query may see.
  at::Tensor forward(const at::Tensor& x, const std::optional<at::Tensor>& visible) {
    const at::Tensor y = norm1_(x + drop(out_proj_(attend(x, visible))));
    return norm2_(y + drop(linear2_(drop(options_.activation(linear1_(y))))));
  }

 private:
  at::Tensor attend(const at::Tensor& x, const std::optional<at::Tensor>& visible) {
    std::vector<at::Tensor> qkv = in_proj_(x).view({x.size(0), x.size(1), 3, options_.heads, -1}).unbind(2);
    for (at::Tensor& one : qkv) one = one.transpose(1, 2);
    const double rate = is_training() ? options_.dropout : 0;
    const at::Tensor mixed = at::scaled_dot_product_attention(qkv[0], qkv[1], qkv[2], visible, rate, options_.causal);
    return mixed.transpose(1, 2).reshape(x.sizes());
  }

  [[nodiscard]] at::Tensor drop(const at::Tensor& x) const { return at::dropout(x, options_.dropout, is_training()); }

  EncoderOptions options_;
  nn::Linear in_proj_, out_proj_, linear1_, linear2_;
  nn::LayerNorm norm1_, norm2_;
};

class Encoder : public nn::Module {
 public:
  Encoder(int64_t layers, const EncoderOptions& options) {
    for (int64_t layer = 0; layer < layers; ++layer) {
      layers_.push_back(register_module(std::to_string(layer), std::make_shared<EncoderLayer>(options)));
    }
  }

  at::Tensor forward(at::Tensor x, const std::optional<at::Tensor>& visible = {}) {
    for (const auto& layer : layers_) x = layer->forward(x, visible);
    return x;
  }

 private:
  std::vector<std::shared_ptr<EncoderLayer>> layers_;
};

// The rows of `table` for the places that `tokens` has.
at::Tensor positions_for(const at::Tensor& tokens, const at::Tensor& table) {
  if (tokens.dim() != 2 || tokens.size(1) > table.size(0)) {
    throw std::invalid_argument(
        c10::str("tokens must be [rows, at most ", table.size(0), "], but they are ", tokens.sizes()));
  }
  return tokens.size(1) == table.size(0) ? table : table.narrow(0, 0, tokens.size(1));
}

class LanguageModel : public nn::Module {
 public:
  explicit LanguageModel(const TransformerOptions& o)
      : dropout_(o.dropout),
        token_(register_module("token", nn::Embedding(o.vocabulary, o.width))),
        position_(register_parameter("position", at::randn({o.tokens, o.width}) * kEmbeddingDeviation)),
        layers_(register_module(
            "layers", std::make_shared<Encoder>(o.layers, EncoderOptions{o.width, o.heads, o.feedforward, o.dropout,
                                                                         activation_named("relu"), 1e-5, true}))),
        head_(register_module("head", nn::Linear(o.width, o.vocabulary))) {}

  at::Tensor forward(const at::Tensor& tokens) {
    const at::Tensor positions = positions_for(tokens, position_);
    return head_(layers_->forward(at::dropout(token_(tokens) + positions, dropout_, is_training()))).flatten(0, 1);
  }

 private:
  double dropout_;
  nn::Embedding token_;
  at::Tensor position_;
  std::shared_ptr<Encoder> layers_;
  nn::Linear head_;
};

class Bert : public nn::Module {
 public:
  explicit Bert(const BertOptions& o)
      : options_(o),
        token_(register_module("token", nn::Embedding(o.vocabulary, o.width))),
        position_(register_parameter("position", at::zeros({o.tokens, o.width}))),
        segment_(register_parameter("segment", at::zeros({2, o.width}))),
        norm_(register_module("norm", layer_norm_of(o.width, kBertEps))),
        layers_(register_module(
            "layers", std::make_shared<Encoder>(o.layers, EncoderOptions{o.width, o.heads, o.feedforward, o.dropout,
                                                                         activation_named("gelu"), kBertEps, false}))),
        transform_(register_module("transform", nn::Linear(o.width, o.width))),
        transform_norm_(register_module("transform_norm", layer_norm_of(o.width, kBertEps))),
        head_bias_(register_parameter("head_bias", at::zeros({o.vocabulary}))) {
    for (const auto& [name, weight] : named_parameters().pairs()) {
      if (weight.dim() == 2) nn::init::normal_(weight, 0, kEmbeddingDeviation);
      if (name.ends_with("bias")) nn::init::zeros_(weight);
    }
  }

  at::Tensor forward(const at::Tensor& tokens) {
    const at::Tensor positions = positions_for(tokens, position_) + segment_[0];
    std::optional<at::Tensor> visible;
    if (options_.padding >= 0) visible = tokens.ne(options_.padding).view({tokens.size(0), 1, 1, -1});
    const at::Tensor x = at::dropout(norm_(token_(tokens) + positions), options_.dropout, is_training());
    const at::Tensor y = transform_norm_(at::gelu(transform_(layers_->forward(x, visible))));
    return at::linear(y, token_->weight, head_bias_).flatten(0, 1);
  }

 private:
  BertOptions options_;
  nn::Embedding token_;
  at::Tensor position_, segment_;
  nn::LayerNorm norm_;
  std::shared_ptr<Encoder> layers_;
  nn::Linear transform_;
  nn::LayerNorm transform_norm_;
  at::Tensor head_bias_;
};

template <typename Model, typename Options>
Network checked_encoder(const char* name, const Options& o) {
  require_positive(name, {{"vocabulary", o.vocabulary},
                          {"tokens", o.tokens},
                          {"width", o.width},
                          {"heads", o.heads},
                          {"layers", o.layers},
                          {"feedforward", o.feedforward}});
  if (o.width % o.heads != 0) {
    throw std::invalid_argument(c10::str(name, ": a width of ", o.width, " does not split into ", o.heads, " heads"));
  }
  return part(nn::ModuleHolder<Model>(std::make_shared<Model>(o)));
}

}  // namespace

Network make_transformer(const TransformerOptions& options) {
  return checked_encoder<LanguageModel>("transformer", options);
}

Network make_bert(const BertOptions& options) { return checked_encoder<Bert>("bert", options); }

}  // namespace hfta::models
