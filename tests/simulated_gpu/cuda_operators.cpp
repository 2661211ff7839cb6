// Operators that LibTorch calls only for CUDA, and those of CUDA's limits and warnings that concern us.
#include <ATen/ops/empty_like.h>
#include <ATen/ops/lstm_native.h>
#include <ATen/ops/scaled_dot_product_attention_native.h>
#include <torch/library.h>

namespace hfta::simulated {
namespace {

using Tensor = at::Tensor;
using Bias = const std::optional<Tensor>&;

Tensor plus(const Tensor& gates, Bias bias) { return bias && bias->defined() ? gates.add(*bias) : gates; }

// The last result of each cell is for a backward kernel, which autograd does not need here.
std::tuple<Tensor, Tensor, Tensor> lstm_cell(const Tensor& from_input, const Tensor& from_hidden, const Tensor& cell,
                                             Bias input_bias, Bias hidden_bias) {
  const std::vector<Tensor> gates = plus(from_input, input_bias).add(plus(from_hidden, hidden_bias)).chunk(4, 1);
  const Tensor next = gates[1].sigmoid().mul(cell).add(gates[0].sigmoid().mul(gates[2].tanh()));
  return {gates[3].sigmoid().mul(next.tanh()), next, Tensor()};
}

std::tuple<Tensor, Tensor> gru_cell(const Tensor& from_input, const Tensor& from_hidden, const Tensor& hidden,
                                    Bias input_bias, Bias hidden_bias) {
  const std::vector<Tensor> x = plus(from_input, input_bias).chunk(3, 1),
                            h = plus(from_hidden, hidden_bias).chunk(3, 1);
  const Tensor candidate = x[2].add(x[0].add(h[0]).sigmoid().mul(h[2])).tanh();
  return {candidate.add(x[1].add(h[1]).sigmoid().mul(hidden.sub(candidate))), Tensor()};
}

std::tuple<Tensor, Tensor> dropout(const Tensor& input, double rate, std::optional<bool> /*trains*/) {
  const Tensor kept = at::empty_like(input, at::kBool).bernoulli_(1 - rate);
  return {input.mul(kept).div(1 - rate), kept};
}

std::tuple<Tensor, Tensor, Tensor> lstm(const Tensor& input, at::TensorList state, at::TensorList weights,
                                        bool has_biases, int64_t layers, double rate, bool trains, bool both_ways,
                                        bool rows_first) {
  if (!weights[0].is_alias_of(weights[1]) || weights[0].storage_offset() != 0) {
    TORCH_WARN("RNN module weights are not part of single contiguous chunk of memory.");
  }
  return at::native::lstm(input, state, weights, has_biases, layers, rate, trains, both_ways, rows_first);
}

Tensor attention(const Tensor& query, const Tensor& key, const Tensor& value, Bias mask, double rate, bool is_causal,
                 std::optional<double> scale, bool shares_keys) {
  TORCH_CHECK(query.dim() != 4 || query.size(0) <= 65'535, "CUDA error: invalid configuration argument");
  return at::native::scaled_dot_product_attention(query, key, value, mask, rate, is_causal, scale, shares_keys);
}

}  // namespace

TORCH_LIBRARY_IMPL(aten, AutogradCUDA, library) {
  library.impl("_thnn_fused_lstm_cell", lstm_cell);
  library.impl("_thnn_fused_gru_cell", gru_cell);
  library.impl("native_dropout", dropout);
  library.impl("lstm.input", lstm);
  library.impl("scaled_dot_product_attention", attention);
}

}  // namespace hfta::simulated
