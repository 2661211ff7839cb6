#include "models/tabular.h"

#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/tensor.h>
#include <c10/core/GradMode.h>
#include <torch/nn/modules/embedding.h>

#include <algorithm>
#include <cmath>

#include "models/parts.h"

namespace hfta::models {
namespace {

constexpr int64_t kEmbeddingSize = 8;
constexpr double kSoftLimit = 4;  // In standard deviations.

// The part of the encoding that has no weights. So all the trials of an array share one result.
class NumberEncoder {
 public:
  explicit NumberEncoder(const std::vector<TabularInput>& inputs) {
    std::vector<int64_t> plain, binned;
    std::vector<double> slopes, lows, highs;
    for (int64_t place = 0; place < std::ssize(inputs); ++place) {
      const auto& [categories, edges] = inputs[place];
      if (categories == 0) plain.push_back(place);
      for (size_t bin = 1; bin < edges.size(); ++bin) {
        const double height = std::min(1.0, 3 / std::sqrt(edges.size() - 1));  // Many bins weigh as much as a few.
        binned.push_back(place);
        lows.push_back(edges[bin - 1]);
        highs.push_back(edges[bin]);
        slopes.push_back(height / std::max(edges[bin] - edges[bin - 1], 1e-6));
      }
    }
    plain_ = at::tensor(plain, at::kLong);
    binned_ = at::tensor(binned, at::kLong);
    lows_ = at::tensor(lows, at::kFloat);
    highs_ = at::tensor(highs, at::kFloat);
    slopes_ = at::tensor(slopes, at::kFloat);
    at_mean_ = lows_.clamp_min(0).minimum(highs_);
  }

  [[nodiscard]] int64_t outputs() const { return plain_.numel() + binned_.numel(); }

  // Each output is 0 at the input's mean, which also stands for a missing value.
  [[nodiscard]] at::Tensor encode(const at::Tensor& x) const {
    const auto here = [&](const at::Tensor& constant) { return constant.to(x.device()); };
    const at::Tensor plain = x.index_select(1, here(plain_)).clamp(-1e6, 1e6);
    at::Tensor clipped = plain.mul(plain.div(kSoftLimit).square().add(1).rsqrt());
    if (binned_.numel() == 0) return clipped;
    const at::Tensor within = x.index_select(1, here(binned_)).maximum(here(lows_)).minimum(here(highs_));
    return at::cat({clipped, within.sub(here(at_mean_)).mul(here(slopes_))}, 1);
  }

 private:
  at::Tensor plain_, binned_;                   // Places among the inputs.
  at::Tensor lows_, highs_, slopes_, at_mean_;  // By bin.
};

class Tabular : public torch::nn::Module {
 public:
  Tabular(const std::vector<TabularInput>& inputs, MlpOptions options)
      : numbers_(inputs), activation_(activation_named(options.activation)), dropout_(options.dropout) {
    std::vector<int64_t> places, starts;
    int64_t rows = 0;
    for (int64_t place = 0; place < std::ssize(inputs); ++place) {
      if (inputs[place].categories == 0) continue;
      places.push_back(place);
      starts.push_back(std::exchange(rows, rows + inputs[place].categories + 1));
    }
    const int64_t units = options.depth > 0 ? options.width : options.outputs;
    if (numbers_.outputs() > 0) of_numbers_ = register_module("numbers", torch::nn::Linear(numbers_.outputs(), units));
    if (rows > 0) {
      places_ = at::tensor(places, at::kLong);
      starts_ = at::tensor(starts, at::kLong);
      embedding_ = register_module("embedding", torch::nn::Embedding(rows, kEmbeddingSize));
      of_categories_ = register_module("categories", torch::nn::Linear(std::ssize(places) * kEmbeddingSize, units));
      const c10::NoGradGuard no_grad;
      embedding_->weight.zero_();  // So that a category which no training row has means nothing.
    }
    if (options.depth == 0) return;
    options.inputs = options.width;
    --options.depth;
    head_ = register_module("head", std::make_shared<Mlp>(options));
  }

  // The first layer is in two parts, since only the categories' part needs the gradient of its input.
  at::Tensor forward(const at::Tensor& x) {
    at::Tensor sum;
    if (of_numbers_) sum = of_numbers_(numbers_.encode(x));
    if (embedding_) {
      const at::Tensor rows = x.index_select(1, places_.to(x.device())).to(at::kLong).add(starts_.to(x.device()));
      const at::Tensor embedded = of_categories_(embedding_(rows).flatten(1));
      sum = sum.defined() ? sum.add(embedded) : embedded;
    }
    return head_ ? head_->forward(at::dropout(activation_(sum), dropout_, is_training())) : sum;
  }

 private:
  NumberEncoder numbers_;
  at::Tensor places_, starts_;  // Of each numbered input: among the inputs, and in the embedding.
  torch::nn::Linear of_numbers_{nullptr}, of_categories_{nullptr};
  torch::nn::Embedding embedding_{nullptr};
  std::shared_ptr<Mlp> head_;
  Activation activation_;
  double dropout_;
};

}  // namespace

Network make_tabular(const std::vector<TabularInput>& inputs, const MlpOptions& options) {
  auto module = std::make_shared<Tabular>(inputs, options);
  return {module, [module](const at::Tensor& x) { return module->forward(x); }};
}

}  // namespace hfta::models
