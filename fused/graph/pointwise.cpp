#include "fused/graph/pointwise.h"

#include <algorithm>
#include <map>
#include <numbers>
#include <ranges>

#include "fused/graph/schemas.h"

namespace hfta::fused {
namespace {

using enum Term::Kind;

// A node's arguments, as the inputs of an expression.
class Inputs {
 public:
  Inputs(const Node& node, Expression& expression) : node_(node), expression_(expression) {}

  Symbol operator[](size_t position) const {
    return {expression_, {.kind = kInput, .number = static_cast<double>(position)}};
  }
  Symbol operator()(double number) const { return {expression_, Term{.number = number}}; }
  [[nodiscard]] const c10::IValue* literal(size_t position) const {
    return std::get_if<c10::IValue>(&node_.arguments[position]);
  }
  [[nodiscard]] bool has(size_t position) const { return !literal(position) || !literal(position)->isNone(); }
  // x times the argument at `position`, which is usually 1.
  [[nodiscard]] Symbol scaled(Symbol x, size_t position) const {
    return node_.is(position, 1) ? x : x * (*this)[position];
  }

 private:
  const Node& node_;
  Expression& expression_;
};

using In = const Inputs&;

// These pass the gradient at the bound, and keep a NaN.
Symbol at_least(Symbol x, Symbol low) { return (x < low).where(low, x); }
Symbol at_most(Symbol x, Symbol high) { return (high < x).where(high, x); }
// This passes none at the bounds.
Symbol between(Symbol x, Symbol low, Symbol high) { return (x <= low).where(low, (high <= x).where(high, x)); }
// A tie shares the gradient.
Symbol larger_of(Symbol a, Symbol b, Symbol if_less, Symbol if_more) {
  return (a < b).where(if_less, (b < a).where(if_more, a * 0.5 + b * 0.5));
}
// Both branches of a `where` are computed, and the one that is not taken must have a finite slope.
Symbol softplus(Symbol x, Symbol threshold) { return (threshold < x).where(x, at_most(x, threshold)(kExp)(kLog1p)); }
Symbol exponential_unit(Symbol x, Symbol alpha, Symbol scale, Symbol input_scale) {
  const Symbol zero = x.constant(0);
  return (x <= zero).where((at_most(x, zero) * input_scale)(kExpm1)*alpha, x) * scale;
}
Symbol hard_sigmoid(Symbol x) { return between(x + 3, x.constant(0), x.constant(6)) * (1.0 / 6); }

Symbol gelu(In in) {
  const Symbol x = in[0];
  if (in.literal(1)->toStringRef() == "none") return x * x(kNormalCdf);
  constexpr double kFactor = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;  // (1 + tanh u) / 2 is sigmoid 2u.
  return x * (x * (x * x * (0.044715 * kFactor) + kFactor))(kSigmoid);
}

Symbol clamp(In in) {
  const Symbol raised = in.has(1) ? at_least(in[0], in[1]) : in[0];
  return in.has(2) ? at_most(raised, in[2]) : raised;
}

template <Term::Kind kKind>
Symbol unary(In in) {
  return in[0](kKind);
}
template <Term::Kind kKind, size_t kFirst = 0>
Symbol binary(In in) {
  return in[kFirst](kKind, in[1 - kFirst]);
}

using Table = std::map<std::string_view, Symbol (*)(In)>;

// By the name without its overload.
const Table kOfNumbers = {
    {"add", [](In in) { return in[0] + in.scaled(in[1], 2); }},
    {"sub", [](In in) { return in[0] - in.scaled(in[1], 2); }},
    {"rsub", [](In in) { return in[1] - in.scaled(in[0], 2); }},
    {"mul", binary<kMultiply>},
    {"div", binary<kDivide>},
    {"true_divide", binary<kDivide>},
    {"pow", binary<kPower>},
    {"addcmul", [](In in) { return in[0] + in.scaled(in[1] * in[2], 3); }},
    {"addcdiv", [](In in) { return in[0] + in.scaled(in[1] / in[2], 3); }},
    {"lerp", [](In in) { return in[0] + in[2] * (in[1] - in[0]); }},
    {"neg", unary<kNegate>},
    {"abs", unary<kAbs>},
    {"sign", unary<kSign>},
    {"floor", unary<kFloor>},
    {"ceil", [](In in) { return -(-in[0])(kFloor); }},
    {"round", unary<kRound>},
    {"square", [](In in) { return in[0] * in[0]; }},
    {"sqrt", unary<kSqrt>},
    {"rsqrt", [](In in) { return in(1) / in[0](kSqrt); }},
    {"reciprocal", [](In in) { return in(1) / in[0]; }},
    {"exp", unary<kExp>},
    {"expm1", unary<kExpm1>},
    {"log", unary<kLog>},
    {"log2", [](In in) { return in[0](kLog) * std::numbers::log2e; }},
    {"log10", [](In in) { return in[0](kLog) * std::numbers::log10e; }},
    {"log1p", unary<kLog1p>},
    {"sin", unary<kSin>},
    {"cos", unary<kCos>},
    {"erf", [](In in) { return (in[0] * std::numbers::sqrt2)(kNormalCdf) * 2 + -1; }},
    {"where", [](In in) { return in[0].where(in[1], in[2]); }},
    {"masked_fill", [](In in) { return in[1].where(in[2], in[0]); }},
    {"maximum", [](In in) { return larger_of(in[0], in[1], in[1], in[0]); }},
    {"minimum", [](In in) { return larger_of(in[0], in[1], in[0], in[1]); }},
    {"clamp", clamp},
    {"clip", clamp},
    {"clamp_min", [](In in) { return at_least(in[0], in[1]); }},
    {"clamp_max", [](In in) { return at_most(in[0], in[1]); }},

    {"tanh", unary<kTanh>},
    {"sigmoid", unary<kSigmoid>},
    {"gelu", gelu},
    {"silu", [](In in) { return in[0] * in[0](kSigmoid); }},
    {"mish", [](In in) { return in[0] * softplus(in[0], in(20))(kTanh); }},
    {"softplus", [](In in) { return softplus(in[0] * in[1], in[2]) / in[1]; }},
    {"log_sigmoid", [](In in) { return -softplus(-in[0], in(20)); }},
    {"relu", [](In in) { return (in[0] <= in(0)).where(in(0), in[0]); }},
    {"relu6", [](In in) { return between(in[0], in(0), in(6)); }},
    {"hardtanh", [](In in) { return between(in[0], in[1], in[2]); }},
    {"leaky_relu", [](In in) { return (in(0) < in[0]).where(in[0], in[0] * in[1]); }},
    {"elu", [](In in) { return exponential_unit(in[0], in[1], in[2], in[3]); }},
    {"celu", [](In in) { return exponential_unit(in[0], in[1], in(1), in(1) / in[1]); }},
    {"selu", [](In in) { return exponential_unit(in[0], in(1.6732632423543772), in(1.0507009873554805), in(1)); }},
    {"hardsigmoid", [](In in) { return hard_sigmoid(in[0]); }},
    {"hardswish", [](In in) { return in[0] * hard_sigmoid(in[0]); }},
};

const Table kOfTruths = {
    {"lt", binary<kLess>},
    {"gt", binary<kLess, 1>},
    {"le", binary<kLessOrEqual>},
    {"ge", binary<kLessOrEqual, 1>},
    {"eq", binary<kEqual>},
    {"ne", [](In in) { return in[0](kEqual, in[1]).is(0); }},
    {"logical_not", [](In in) { return in[0].is(0); }},
    {"bitwise_not", [](In in) { return in[0].is(0); }},
    {"__and__", binary<kMultiply>},
    {"__or__", [](In in) { return in[0].where(in[0], in[1]); }},
};

// Whether its numbers survive being float32, and its gradients can be.
bool can_be_inside(const Graph& graph, const Node& node) {
  const at::ScalarType result = graph.values[node.results[0]].dtype;
  return (result == at::kFloat || result == at::kBool) && std::ranges::all_of(node.inputs(), [&](ValueId id) {
           const Value& input = graph.values[id];
           return input.dtype == at::kFloat || input.dtype == at::kBool ||
                  (result == at::kFloat && !input.needs_gradient);
         });
}

// In order. Its arguments are their numbers, and each tensor from outside once.
Node merged(const Graph& graph, const std::vector<const Node*>& chain) {
  Node whole{.name = chain.back()->name, .results = chain.back()->results};
  op::Pointwise pointwise;
  Expression& expression = pointwise.expression;
  const auto input_for = [&](const Argument& argument) {
    whole.arguments.push_back(argument);
    return Symbol(expression, {.kind = kInput, .number = static_cast<double>(whole.arguments.size() - 1)});
  };
  std::map<ValueId, Symbol> known;
  for (const Node* node : chain) {
    const Expression own = *expression_of(graph, *node);
    std::vector<Symbol> inputs(node->arguments.size(), Symbol(expression, Term()));
    for (const Term& term : own.terms) {
      if (term.kind != kInput) continue;
      const auto position = static_cast<size_t>(term.number);
      const ValueId id = node->tensor(position);
      if (id != kNoValue && !known.contains(id)) known.emplace(id, input_for(node->arguments[position]));
      inputs[position] = id == kNoValue ? input_for(node->arguments[position]) : known.at(id);
    }
    const Symbol result = substitute(own, inputs, expression);
    known.emplace(node->results[0], graph.needs_gradient(*node) ? result : result(kDetach));
    if (node != chain.back()) pointwise.merged.push_back(node->name);
  }
  expression.result = known.at(whole.results[0]).index();
  whole.op = std::move(pointwise);
  return whole;
}

}  // namespace

std::optional<Expression> expression_of(const Graph& graph, const Node& node) {
  if (const auto* pointwise = node.as<op::Pointwise>()) return pointwise->expression;
  const bool has_mode = node.name.ends_with("_mode") || node.name.ends_with(".decimals");
  if (!node.name.starts_with("aten::") || has_mode || !node.writes.empty() || node.results.size() != 1) return {};
  const auto is_complex = [&](ValueId id) { return at::isComplexType(graph.values[id].dtype); };
  if (std::ranges::any_of(node.inputs(), is_complex)) return {};
  const at::ScalarType type = graph.values[node.results[0]].dtype;
  Expression expression;
  const Inputs inputs(node, expression);
  const Table& table = type == at::kBool ? kOfTruths : kOfNumbers;
  const auto found = table.find(base_name(node.name));
  if (node.as<op::Cast>() && at::isFloatingType(type)) {
    expression.result = inputs[0].index();
  } else if (found != table.end() && (type == at::kBool || at::isFloatingType(type))) {
    expression.result = found->second(inputs).index();
  } else {
    return {};
  }
  return expression;
}

void merge_pointwise(Graph& graph, const std::function<bool(const Node&)>& has_kernel,
                     const std::function<bool(const Node&)>& is_per_trial) {
  constexpr size_t kMostNodes = 32;  // The backward pass keeps their values for a block in the cache.
  const std::vector<int> uses = graph.uses();
  std::map<const Node*, std::vector<const Node*>> chains;  // By their last nodes, and from there back.
  std::map<ValueId, std::map<const Node*, int>> uses_by_chain;
  std::vector<const Node*> kept;
  for (const Node& node : std::views::reverse(graph.nodes)) {
    const Node* last = nullptr;
    if (is_per_trial(node) && expression_of(graph, node) && can_be_inside(graph, node)) {
      const ValueId y = node.results[0];
      for (const auto& [end, count] : uses_by_chain[y]) {
        const bool has_room = chains[end].size() < kMostNodes;
        if (count == uses[y] && has_room && graph.values[y].sizes == graph.values[end->results[0]].sizes) last = end;
      }
      if (!last && has_kernel(node)) last = &node;
    }
    if (!last || last == &node) kept.push_back(&node);
    if (!last) continue;
    chains[last].push_back(&node);
    for (const ValueId id : node.inputs()) ++uses_by_chain[id][last];
  }
  std::vector<Node> nodes;
  for (const Node* node : std::views::reverse(kept)) {
    std::vector<const Node*>& chain = chains[node];
    std::ranges::reverse(chain);
    nodes.push_back(chain.size() > 1 ? merged(graph, chain) : *node);
  }
  graph.nodes = std::move(nodes);
}

}  // namespace hfta::fused
