#pragma once

#include <torch/nn/module.h>
#include <torch/nn/modules/linear.h>

#include <cstdint>
#include <string>
#include <vector>

namespace hfta::models {

struct MlpOptions {
  int64_t inputs = 1;
  int64_t outputs = 1;
  int64_t width = 64;
  int64_t depth = 2;                // Hidden layers. 0 is a linear model.
  std::string activation = "relu";  // relu, leaky_relu, elu, gelu, silu, tanh or sigmoid
  double dropout = 0;               // After each activation.
};

// A multi-layer perceptron whose layers are named hidden0, hidden1, ... and output.
class Mlp : public torch::nn::Module {
 public:
  // Throws std::invalid_argument for an unknown activation.
  explicit Mlp(const MlpOptions& options);

  // From [rows, inputs] to [rows, outputs].
  at::Tensor forward(at::Tensor x);

 private:
  std::vector<torch::nn::Linear> hidden_;
  torch::nn::Linear output_{nullptr};
  at::Tensor (*activation_)(const at::Tensor&);
  double dropout_;
};

}  // namespace hfta::models
