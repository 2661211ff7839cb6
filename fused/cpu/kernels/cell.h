#pragma once

#include <cstdint>

namespace hfta::fused::cpu {

// One step of a recurrent cell, for one row. Each gate and each state is `size` floats, whichever trials those belong
// to.
struct CellStep {
  enum Kind { kLstm, kGru, kTanh, kRelu };

  Kind kind = kLstm;
  int64_t size = 0;
  const float* input = nullptr;  // The input's part of each gate.
  float* gates = nullptr;        // The state's part. The forward pass leaves there what the backward pass needs.
  const float* hidden_before = nullptr;
  const float* cell_before = nullptr;  // Only an LSTM has cells.
  float* hidden = nullptr;
  float* cell = nullptr;
};

void step_cell(const CellStep& step);

// Turns the gradients of the new state into those of the old, but for what reaches that through the gates. Leaves the
// gradient of the state's part in `gates`.
void step_cell_backward(const CellStep& step, float* hidden_gradient, float* cell_gradient, float* input_gradient);

}  // namespace hfta::fused::cpu
