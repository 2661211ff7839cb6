#include <torch/nn/modules/linear.h>

#include "fused/fuser.h"  // Not needed here: this shows that it is installed with all that it includes.
#include "tuner/model.h"

struct Gated : torch::nn::Module {
  Gated(int64_t inputs, int64_t hidden, int64_t outputs)
      : value(register_module("value", torch::nn::Linear(inputs, hidden))),
        gate(register_module("gate", torch::nn::Linear(inputs, hidden))),
        output(register_module("output", torch::nn::Linear(hidden, outputs))) {}

  at::Tensor forward(const at::Tensor& x) { return output(value(x) * gate(x).sigmoid()); }

  torch::nn::Linear value, gate, output;
};

int main(int argc, char** argv) {
  const auto build = [](const hfta::tuner::ModelSettings& settings) {
    const int64_t hidden = std::get<int64_t>(settings.parameters.at("hidden"));
    const auto net = std::make_shared<Gated>(settings.row[0], hidden, settings.outputs);
    return hfta::models::Network{net, [net](const at::Tensor& x) { return net->forward(x); }};
  };
  return hfta::tuner::run_with_model(argc, argv, {.name = "gated", .defaults = {{"hidden", 32}}, .build = build});
}
