#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <cstdint>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include "fused/graph/operators.h"

namespace hfta::fused {

// An index into Graph::values.
using ValueId = int32_t;
inline constexpr ValueId kNoValue = -1;

// A tensor, as one trial sees it. Values never change: a write in place makes a new one.
struct Value {
  std::vector<int64_t> sizes;
  at::ScalarType dtype = at::kFloat;
  bool needs_gradient = false;

  [[nodiscard]] int64_t count() const { return c10::multiply_integers(sizes); }
};

struct TensorArgument {
  ValueId id = kNoValue;
};
struct ListArgument {
  std::vector<ValueId> ids;
  bool optional = false;  // A list of optional tensors, as `index` takes. It may hold kNoValue.
};
// A floating-point number. It is kept out of the graph, in Literals::numbers, so that trials may differ in it.
struct NumberArgument {
  size_t index = 0;
};
using Argument = std::variant<c10::IValue, TensorArgument, ListArgument, NumberArgument>;

// One call of an operator.
struct Node {
  std::string name;                 // ATen's, with its overload: "aten::add.Tensor".
  std::vector<Argument> arguments;  // All that the schema has, in its order.
  std::vector<size_t> writes;       // The arguments that it changes. It is given copies of them.
  std::vector<ValueId> results;     // The tensors that it returns, and then those copies.
  bool grad_mode = true;
  int64_t random_site = -1;  // -1 if it draws nothing.
  Operator op;               // These two come from the rest: see passes.h.
  HalfPrecision half_precision = HalfPrecision::kStaysFull;
  std::vector<Node> epilogue;  // See fold_epilogues.

  // Null if it is another operator.
  template <typename Op>
  [[nodiscard]] const Op* as() const {
    return std::get_if<Op>(&op);
  }
  [[nodiscard]] bool is_relu() const {
    return as<op::Activation>() && as<op::Activation>()->kind == op::Activation::kRelu;
  }
  [[nodiscard]] bool ends_in_relu() const { return epilogue.empty() ? is_relu() : epilogue.back().is_relu(); }

  // The tensor at an argument's place, or kNoValue if there is none.
  [[nodiscard]] ValueId tensor(size_t place) const;
  // Whether an argument is this integer or Boolean.
  [[nodiscard]] bool is(size_t place, int64_t constant) const;
  [[nodiscard]] std::vector<ValueId> inputs() const;
  // Makes the arguments that were `from` be `to`.
  void replace(ValueId from, ValueId to);
};

struct BufferUpdate {
  size_t weight = 0;
  ValueId value = kNoValue;
};

// What a step function does, as a pure function of the batch, the weights and some literals.
struct Graph {
  std::vector<Value> values;
  std::vector<ValueId> batch;
  std::vector<ValueId> weights;    // In the order of Task::weights.
  std::vector<ValueId> constants;  // In the order of Literals::constants.
  std::vector<Node> nodes;         // Each after those that it uses.
  std::vector<ValueId> outputs;
  std::vector<BufferUpdate> updates;

  ValueId add_value(Value value);

  // How often each value is an argument, an output or an update.
  [[nodiscard]] std::vector<int> uses() const;
  // Whether any of a node's results does.
  [[nodiscard]] bool needs_gradient(const Node& node) const;
  // Whether it calls autograd itself, so that every node must keep its derivatives of any order.
  [[nodiscard]] bool takes_gradients() const;
  // Removes the nodes that `is_copy` picks, in order. All that used one's result then uses its first argument.
  void remove_copies(const std::function<bool(const Node&)>& is_copy);

  // Two graphs have the same text if, and only if, they are the same.
  [[nodiscard]] std::string text() const;
};

// All that may differ between trials with the same graph, besides their weights.
struct Literals {
  std::vector<double> numbers;
  std::vector<at::Tensor> constants;  // On the host, but for a task's shared tensors.
};

// One trial's multiply-adds in a product, convolution or attention, and otherwise 0: those of the forward pass, and as
// many again for each factor that needs a gradient. Padding and masked places count.
[[nodiscard]] int64_t multiply_adds(const Graph& graph, const Node& node);

}  // namespace hfta::fused
