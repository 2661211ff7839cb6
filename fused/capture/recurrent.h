#pragma once

#include <string>
#include <vector>

#include "fused/graph/operators.h"
#include "fused/graph/schemas.h"

// Recurrent networks as products and `hfta::recurrence`, which is `recur` as one operator.
namespace hfta::fused {

// The part of a layer that acts on its state. The tensors of this and of `recur` may all have trials on a first axis.
struct Cell {
  op::Recurrence::Kind kind = op::Recurrence::kLstm;
  at::Tensor weight;      // [gates * size, hidden]
  at::Tensor bias;        // These two may be undefined.
  at::Tensor projection;  // [hidden, size]
};

struct CellState {
  at::Tensor hidden, cell;  // [rows, size]. Only an LSTM has the second.
};

// `inputs` are [steps, rows, gates * size]. Where `mask`, [steps, rows], is given and false, a row keeps its state.
// Gives the hidden state after every step, and an LSTM's last cell.
[[nodiscard]] std::vector<at::Tensor> recur(const Cell& cell, const at::Tensor& inputs, CellState state,
                                            const at::Tensor& mask);

// What `torch.lstm` and its like, by name, give for a packed sequence, but on its padded [steps, rows, features].
[[nodiscard]] std::vector<at::Tensor> run_on_padded(const std::string& name, const at::Tensor& padded,
                                                    const at::Tensor& mask, const std::vector<at::Tensor>& starts,
                                                    const std::vector<at::Tensor>& weights, bool has_biases,
                                                    int64_t layers, double dropout, bool is_bidirectional);

}  // namespace hfta::fused
