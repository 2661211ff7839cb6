#include "fused/cpu/kernels/cell.h"

#include "fused/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/kernels/cell.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/kernels/functions-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {

// An LSTM's gates are input, forget, candidate and output. A GRU's are reset, update and candidate.
void step_cell(const CellStep& given) {
  const CellStep step = given;  // A copy, which no store can change.
  for_each_vector(step.size, [&](int64_t at, const auto& read, const auto& write) HWY_ATTR {
    const auto gate = [&](int index) { return step.gates + index * step.size + at; };
    const auto input = [&](int index) HWY_ATTR { return read(step.input + index * step.size + at); };
    const auto sum = [&](int index) HWY_ATTR { return input(index) + read(gate(index)); };
    if (step.kind == CellStep::kTanh) return write(hyperbolic_tangent(sum(0)), step.hidden + at);
    if (step.kind == CellStep::kRelu) return write(where_positive(sum(0), sum(0)), step.hidden + at);
    const Vector first = sigmoid(sum(0)), keep = sigmoid(sum(1));
    write(first, gate(0));
    write(keep, gate(1));
    if (step.kind == CellStep::kGru) {
      const Vector candidate = hyperbolic_tangent(hn::MulAdd(first, read(gate(2)), input(2)));
      return write(hn::MulAdd(keep, read(step.hidden_before + at) - candidate, candidate), step.hidden + at);
    }
    const Vector candidate = hyperbolic_tangent(sum(2)), output = sigmoid(sum(3));
    const Vector cell = hn::MulAdd(keep, read(step.cell_before + at), first * candidate);
    write(candidate, gate(2));
    write(output, gate(3));
    write(cell, step.cell + at);
    write(output * hyperbolic_tangent(cell), step.hidden + at);
  });
}

void step_cell_backward(const CellStep& given, float* hidden_gradient, float* cell_gradient, float* input_gradient) {
  const CellStep step = given;
  for_each_vector(step.size, [&](int64_t at, const auto& read, const auto& write) HWY_ATTR {
    const auto gate = [&](int index) { return step.gates + index * step.size + at; };
    const auto give = [&](int index, Vector gradient) HWY_ATTR {
      write(gradient, gate(index));
      write(gradient, input_gradient + index * step.size + at);
    };
    const auto of_sigmoid = [](Vector y) HWY_ATTR { return y * (all(1) - y); };
    const auto of_tanh = [](Vector y) HWY_ATTR { return hn::NegMulAdd(y, y, all(1)); };
    const Vector gradient = read(hidden_gradient + at);
    write(all(0), hidden_gradient + at);
    if (step.kind == CellStep::kTanh) return give(0, gradient * of_tanh(read(step.hidden + at)));
    if (step.kind == CellStep::kRelu) return give(0, where_positive(read(step.hidden + at), gradient));
    const Vector first = read(gate(0)), keep = read(gate(1)), third = read(gate(2));
    if (step.kind == CellStep::kGru) {
      const Vector candidate = hyperbolic_tangent(hn::MulAdd(first, third, read(step.input + 2 * step.size + at)));
      const Vector of_candidate = gradient * (all(1) - keep) * of_tanh(candidate);
      give(0, of_candidate * third * of_sigmoid(first));
      give(1, gradient * (read(step.hidden_before + at) - candidate) * of_sigmoid(keep));
      write(of_candidate, input_gradient + 2 * step.size + at);
      write(of_candidate * first, gate(2));
      return write(gradient * keep, hidden_gradient + at);
    }
    const Vector output = read(gate(3)), shown = hyperbolic_tangent(read(step.cell + at));
    const Vector of_cell = hn::MulAdd(gradient * output, of_tanh(shown), read(cell_gradient + at));
    give(0, of_cell * third * of_sigmoid(first));
    give(1, of_cell * read(step.cell_before + at) * of_sigmoid(keep));
    give(2, of_cell * first * of_tanh(third));
    give(3, gradient * shown * of_sigmoid(output));
    write(of_cell * keep, cell_gradient + at);
  });
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

void step_cell(const CellStep& step) { HFTA_WIDEST(step_cell)(step); }

void step_cell_backward(const CellStep& step, float* hidden_gradient, float* cell_gradient, float* input_gradient) {
  HFTA_WIDEST(step_cell_backward)(step, hidden_gradient, cell_gradient, input_gradient);
}

}  // namespace hfta::fused::cpu
#endif
