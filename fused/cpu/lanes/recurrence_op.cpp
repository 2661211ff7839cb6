#include "fused/cpu/kernels/cell.h"
#include "fused/cpu/kernels/product.h"
#include "fused/cpu/lanes/operators.h"

namespace hfta::fused::lanes {
namespace {

using Place = op::Recurrence::Position;

bool is_recurrence(const FusedGraph& graph, const Node& node) {
  return node.as<op::Recurrence>() &&
         (node.tensor(Place::kMask) == kNoValue || !graph.is_per_trial(node.tensor(Place::kMask)));
}

class RecurrenceOp : public LaneOp {
 public:
  RecurrenceOp(const Node& node, Workspace& workspace)
      : LaneOp(workspace),
        kind_(static_cast<cpu::CellStep::Kind>(node.as<op::Recurrence>()->kind)),
        at_(node, workspace),
        steps_(workspace.value(node.tensor(Place::kInputs)).sizes[0]),
        rows_(workspace.value(node.tensor(Place::kInputs)).sizes[1]),
        gates_(workspace.value(node.tensor(Place::kWeight)).sizes[0]),
        size_(workspace.value(node.tensor(Place::kWeight)).sizes[1]),
        mask_(node.tensor(Place::kMask)),
        weight_(workspace.vectors(node.tensor(Place::kWeight))),
        bias_(workspace.vectors(node.tensor(Place::kBias))),
        weight_gradient_(workspace.gradient_target(node.tensor(Place::kWeight))),
        bias_gradient_(workspace.gradient_target(node.tensor(Place::kBias))),
        has_backward_(workspace.graph().needs_gradient(node)),
        sums_(workspace.scratch((has_backward_ ? steps_ : 1) * rows_ * gates_)) {
    if (mask_ != kNoValue) workspace.need_contiguous(mask_);
    const auto state_at = [&](size_t place) {
      return State{workspace.vectors(node.tensor(place)), workspace.gradient_target(node.tensor(place)),
                   workspace.scratch((steps_ + 1) * rows_ * size_), workspace.temporary(rows_ * size_)};
    };
    hidden_ = state_at(Place::kHidden);
    if (kind_ == cpu::CellStep::kLstm) {
      cell_ = state_at(Place::kCell);
      last_cell_ = workspace.vectors(node.results[1]);
      last_cell_gradient_ = workspace.gradient(node.results[1]);
    }
    room_ = workspace.temporary(std::max(rows_ * size_, gates_));
  }

  void forward(const Frame& frame) override {
    const int64_t each = rows_ * size_;
    for (const State& state : {hidden_, cell_}) copy(state.start, state.all, each);
    for (int64_t step = 0; step < steps_; ++step) {
      cpu::multiply(simd_, {.rows = gates_,
                            .columns = rows_,
                            .depth = size_,
                            .left = {weight_, size_, 1},
                            .right = {after(hidden_.all, step * each), size_, 1},
                            .out = {cell_at(step, 0).gates, 1, gates_},
                            .bias = bias_});
      for (int64_t row = 0; row < rows_; ++row) {
        const cpu::CellStep cell = cell_at(step, row);
        if (moves(frame, step, row)) {
          cpu::step_cell(cell);
        } else {
          copy(cell.hidden_before, cell.hidden, size_);
          copy(cell.cell_before, cell.cell, size_);
        }
      }
    }
    copy(after(hidden_.all, each), at_.y, steps_ * each);
    copy(after(cell_.all, steps_ * each), last_cell_, each);
  }

  void backward(const Frame& frame, VectorOptimizer* /*optimizer*/) override {
    const int64_t each = rows_ * size_;
    clear(hidden_.gradient, each);
    last_cell_gradient_ ? copy(last_cell_gradient_, cell_.gradient, each) : clear(cell_.gradient, each);
    for (int64_t step = steps_ - 1; step >= 0; --step) {
      if (at_.dy) cpu::add(simd_, after(at_.dy, step * each), hidden_.gradient, each);
      for (int64_t row = 0; row < rows_; ++row) {
        const cpu::CellStep cell = cell_at(step, row);
        float* const of_input = at_.dx ? after(at_.dx, (step * rows_ + row) * gates_) : room_;
        if (moves(frame, step, row)) {
          cpu::step_cell_backward(cell, after(hidden_.gradient, row * size_), after(cell_.gradient, row * size_),
                                  of_input);
        } else {
          clear(cell.gates, gates_);
          clear(of_input, gates_);
        }
      }
      if (step == 0 && !hidden_.start_gradient) break;
      cpu::multiply(simd_, {.rows = size_,
                            .columns = rows_,
                            .depth = gates_,
                            .left = {weight_, 1, size_},
                            .right = {cell_at(step, 0).gates, gates_, 1},
                            .out = {room_, 1, size_}});
      cpu::add(simd_, room_, hidden_.gradient, each);
    }
    for (const State& state : {hidden_, cell_}) copy(state.gradient, state.start_gradient, each);
    if (bias_gradient_) cpu::sum_rows(simd_, sums_, steps_ * rows_, gates_, bias_gradient_);
    if (!weight_gradient_) return;
    cpu::multiply(simd_, {.rows = gates_,
                          .columns = size_,
                          .depth = steps_ * rows_,
                          .left = {sums_, 1, gates_},
                          .right = {hidden_.all, 1, size_},
                          .out = {weight_gradient_, size_, 1}});
  }

 private:
  struct State {
    const float* start = nullptr;
    float* start_gradient = nullptr;
    float* all = nullptr;       // Before each step, and after the last.
    float* gradient = nullptr;  // At the step that the backward pass has reached.
  };

  void copy(const float* from, float* to, int64_t count) const {
    if (to) std::copy_n(from, count * simd_.lanes(), to);
  }

  [[nodiscard]] bool moves(const Frame& frame, int64_t step, int64_t row) const {
    return mask_ == kNoValue || frame.values[mask_].const_data_ptr<bool>()[step * rows_ + row];
  }

  [[nodiscard]] cpu::CellStep cell_at(int64_t step, int64_t row) const {
    const int64_t before = step * rows_ + row, next = before + rows_;
    return {.kind = kind_,
            .size = size_ * simd_.lanes(),
            .input = after(at_.x, before * gates_),
            .gates = after(sums_, (has_backward_ ? before : row) * gates_),
            .hidden_before = after(hidden_.all, before * size_),
            .cell_before = after(cell_.all, before * size_),
            .hidden = after(hidden_.all, next * size_),
            .cell = after(cell_.all, next * size_)};
  }

  cpu::CellStep::Kind kind_;
  Buffers at_;
  int64_t steps_, rows_, gates_, size_;
  ValueId mask_;
  const float *weight_, *bias_;
  float *weight_gradient_, *bias_gradient_;
  bool has_backward_;
  float* sums_;  // The state's part of every gate.
  State hidden_, cell_;
  float* last_cell_ = nullptr;
  const float* last_cell_gradient_ = nullptr;
  float* room_ = nullptr;
};

}  // namespace

const Family kRecurrence{is_recurrence, make<RecurrenceOp>};

}  // namespace hfta::fused::lanes
