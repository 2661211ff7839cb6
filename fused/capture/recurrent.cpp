#include "fused/capture/recurrent.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/ops/_pack_padded_sequence.h>
#include <ATen/ops/_pad_packed_sequence.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/dropout.h>
#include <ATen/ops/linear.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/where.h>
#include <torch/library.h>

#include <map>

#include "fused/capture/rewritings.h"

namespace hfta::fused {
namespace {

using Tensors = std::vector<at::Tensor>;
using Kind = op::Recurrence::Kind;

const std::map<std::string_view, Kind> kKinds = {
    {"lstm", Kind::kLstm}, {"gru", Kind::kGru}, {"rnn_tanh", Kind::kTanh}, {"rnn_relu", Kind::kRelu}};

at::Tensor times(const at::Tensor& x, const at::Tensor& weight, const at::Tensor& bias = {}) {
  if (weight.dim() == 2) return at::linear(x, weight, bias);
  return bias.defined() ? bias.unsqueeze(1).baddbmm(x, weight.mT()) : x.bmm(weight.mT());
}

CellState next_state(const Cell& cell, const at::Tensor& input, const CellState& state) {
  const at::Tensor own = times(state.hidden, cell.weight, cell.bias);
  if (cell.kind == Kind::kGru) {
    const Tensors given = input.chunk(3, -1), kept = own.chunk(3, -1);
    const at::Tensor candidate = given[2].add(given[0].add(kept[0]).sigmoid().mul(kept[2])).tanh();
    return {candidate.add(given[1].add(kept[1]).sigmoid().mul(state.hidden.sub(candidate)))};
  }
  const at::Tensor sum = input.add(own);
  if (cell.kind != Kind::kLstm) return {cell.kind == Kind::kTanh ? sum.tanh() : sum.relu()};
  const Tensors gates = sum.chunk(4, -1);
  const at::Tensor memory = gates[1].sigmoid().mul(state.cell).add(gates[0].sigmoid().mul(gates[2].tanh()));
  const at::Tensor hidden = gates[3].sigmoid().mul(memory.tanh());
  return {cell.projection.defined() ? times(hidden, cell.projection) : hidden, memory};
}

using Optional = const std::optional<at::Tensor>&;

Tensors recurrence(const at::Tensor& inputs, const at::Tensor& hidden, Optional cell, const at::Tensor& weight,
                   Optional bias, Optional mask, int64_t kind) {
  const at::Tensor none;
  return recur({static_cast<Kind>(kind), weight, bias.value_or(none)}, inputs, {hidden, cell.value_or(none)},
               mask.value_or(none));
}

// One direction of one layer. `weights` are its own, in LibTorch's order.
Tensors run_direction(Kind kind, const at::Tensor& x, const at::Tensor& mask, const CellState& start,
                      at::TensorList weights, bool has_biases) {
  const at::Tensor inputs = at::linear(x, weights[0], has_biases ? weights[2] : at::Tensor());
  const Cell cell{kind, weights[1], has_biases ? weights[3] : at::Tensor(),
                  weights.size() % 2 == 1 ? weights.back() : at::Tensor()};
  if (cell.projection.defined()) return recur(cell, inputs, start, mask);
  const auto or_none = [](const at::Tensor& one) { return one.defined() ? c10::IValue(one) : c10::IValue(); };
  std::vector<c10::IValue> stack = {inputs,
                                    start.hidden,
                                    or_none(start.cell),
                                    cell.weight,
                                    or_none(cell.bias),
                                    or_none(mask),
                                    static_cast<int64_t>(kind)};
  operator_named("hfta::recurrence").callBoxed(stack);
  return stack[0].toTensorVector();
}

// The positions in `lstm.input` and its like. Those for a packed sequence have its batch sizes after the first.
enum NetworkArgument : size_t {
  kSequence,
  kStarts,
  kWeights,
  kHasBiases,
  kLayers,
  kDropout,
  kTrains,
  kIsBidirectional,
  kRowsFirst
};

// Each layer is LibTorch's own call. The masks are those of [steps, rows, features], as in `run_on_padded`.
Tensors layer_by_layer(const c10::OperatorHandle& op, Arguments arguments, bool is_packed) {
  const auto place = [&](NetworkArgument position) { return position + (is_packed ? 1 : 0); };
  const int64_t layers = arguments[place(kLayers)].toInt();
  const Tensors weights = arguments[place(kWeights)].toTensorVector(),
                starts = tensors_in({&arguments[place(kStarts)], 1});
  const auto each = std::ssize(weights) / layers;
  const auto dropped = [&](const at::Tensor& x) {
    const auto drop = [&](const at::Tensor& y) { return at::dropout(y, arguments[place(kDropout)].toDouble(), true); };
    if (!is_packed) return arguments[kRowsFirst].toBool() ? drop(x.transpose(0, 1)).transpose(0, 1) : drop(x);
    const auto [padded, lengths] = at::_pad_packed_sequence(x, arguments[1].toTensor(), false, 0, -1);
    return std::get<0>(at::_pack_padded_sequence(drop(padded), lengths, false));
  };
  at::Tensor x = arguments[kSequence].toTensor();
  std::vector<Tensors> lasts(starts.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    std::vector<c10::IValue> stack(arguments.begin(), arguments.end());
    Tensors own;
    for (const at::Tensor& start : starts) own.push_back(start.chunk(layers)[layer]);
    stack[kSequence] = layer == 0 ? x : dropped(x);
    stack[place(kStarts)] = own.size() == 1 ? c10::IValue(own[0]) : c10::IValue(own);
    stack[place(kWeights)] = Tensors(weights.begin() + layer * each, weights.begin() + (layer + 1) * each);
    stack[place(kLayers)] = 1;
    stack[place(kDropout)] = 0.0;
    op.callBoxed(stack);
    x = stack[0].toTensor();
    for (size_t i = 0; i < lasts.size(); ++i) lasts[i].push_back(stack[1 + i].toTensor());
  }
  Tensors results = {x};
  for (const Tensors& parts : lasts) results.push_back(at::cat(parts));
  return results;
}

}  // namespace

Tensors recur(const Cell& cell, const at::Tensor& inputs, CellState state, const at::Tensor& mask) {
  Tensors hidden;
  const Tensors masks = mask.defined() ? mask.unsqueeze(-1).unbind(-3) : Tensors();
  for (const at::Tensor& input : inputs.unbind(-3)) {
    CellState next = next_state(cell, input, state);
    if (mask.defined()) {
      next.hidden = at::where(masks[hidden.size()], next.hidden, state.hidden);
      if (next.cell.defined()) next.cell = at::where(masks[hidden.size()], next.cell, state.cell);
    }
    hidden.push_back((state = next).hidden);
  }
  Tensors results = {at::stack(hidden, -3)};
  if (state.cell.defined()) results.push_back(state.cell);
  return results;
}

Tensors run_on_padded(const std::string& name, const at::Tensor& padded, const at::Tensor& mask, const Tensors& starts,
                      const Tensors& weights, bool has_biases, int64_t layers, double dropout, bool is_bidirectional) {
  const int64_t directions = is_bidirectional ? 2 : 1;
  const size_t each = weights.size() / (layers * directions);
  at::Tensor x = padded;
  std::vector<Tensors> lasts(starts.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0 && dropout > 0) x = at::dropout(x, dropout, /*train=*/true);
    Tensors outputs;
    for (int64_t direction = 0; direction < directions; ++direction) {
      const int64_t index = layer * directions + direction;
      const auto turned = [&](const at::Tensor& one) { return direction == 1 && one.defined() ? one.flip(0) : one; };
      const CellState start{starts[0][index], starts.size() > 1 ? starts[1][index] : at::Tensor()};
      const Tensors made = run_direction(kKinds.at(name), turned(x), turned(mask), start,
                                         at::TensorList(weights).slice(index * each, each), has_biases);
      outputs.push_back(turned(made[0]));
      lasts[0].push_back(made[0][-1]);
      if (made.size() > 1) lasts[1].push_back(made[1]);
    }
    x = is_bidirectional ? at::cat(outputs, 2) : outputs[0];
  }
  Tensors results = {x};
  for (const Tensors& parts : lasts) results.push_back(at::stack(parts));
  return results;
}

Rewritten through_layers(const c10::OperatorHandle& op, Arguments arguments, bool is_recorded) {
  std::string_view name = base_name(op.schema().name());
  const bool is_cell = name.ends_with("_cell"), is_packed = op.schema().overload_name() == "data";
  if (is_cell) name.remove_suffix(5);
  if (!kKinds.contains(name) || !op.schema().name().starts_with("aten::")) return {};
  const Tensors starts = tensors_in(arguments.subspan(1, 1));
  Tensors results;
  if (is_recorded && is_cell) {
    const auto tensor = [&](size_t place) { return arguments[place].toOptional<at::Tensor>().value_or(at::Tensor()); };
    const CellState next =
        next_state({kKinds.at(name), tensor(3), tensor(5)}, at::linear(tensor(0), tensor(2), tensor(4)),
                   {starts[0], starts.size() > 1 ? starts[1] : at::Tensor()});
    results = next.cell.defined() ? Tensors{next.hidden, next.cell} : Tensors{next.hidden};
  } else if (is_recorded && !is_packed) {
    const auto by_step = [&](const at::Tensor& x) { return arguments[kRowsFirst].toBool() ? x.transpose(0, 1) : x; };
    results = run_on_padded(
        std::string(name), by_step(arguments[kSequence].toTensor()), {}, starts, arguments[kWeights].toTensorVector(),
        arguments[kHasBiases].toBool(), arguments[kLayers].toInt(),
        arguments[kTrains].toBool() ? arguments[kDropout].toDouble() : 0, arguments[kIsBidirectional].toBool());
    results[0] = by_step(results[0]);
  } else if (!is_cell && draws(op, arguments)) {
    results = layer_by_layer(op, arguments, is_packed);
  } else {
    return {};
  }
  return std::vector<c10::IValue>(results.begin(), results.end());
}

TORCH_LIBRARY_FRAGMENT(hfta, library) {
  library.def(
      "recurrence(Tensor inputs, Tensor hidden, Tensor? cell, Tensor weight, Tensor? bias, Tensor? mask, int kind) -> "
      "Tensor[]",
      recurrence);
}

}  // namespace hfta::fused
