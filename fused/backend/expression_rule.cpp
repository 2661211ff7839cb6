#include <ATen/ops/special_ndtr.h>
#include <ATen/ops/where.h>

#include <map>

#include "fused/backend/folding.h"
#include "fused/backend/rules.h"
#include "fused/graph/pointwise.h"

namespace hfta::fused {
namespace {

at::Tensor value_of(Term::Kind kind, const at::Tensor& a, const at::Tensor& b, const at::Tensor& c) {
  using enum Term::Kind;
  using X = const at::Tensor&;
  static const std::map<Term::Kind, at::Tensor (at::Tensor::*)() const> unary = {
      {kNegate, &at::Tensor::neg},  {kAbs, &at::Tensor::abs},         {kSign, &at::Tensor::sign},
      {kFloor, &at::Tensor::floor}, {kRound, &at::Tensor::round},     {kSqrt, &at::Tensor::sqrt},
      {kExp, &at::Tensor::exp},     {kExpm1, &at::Tensor::expm1},     {kLog, &at::Tensor::log},
      {kLog1p, &at::Tensor::log1p}, {kSin, &at::Tensor::sin},         {kCos, &at::Tensor::cos},
      {kTanh, &at::Tensor::tanh},   {kSigmoid, &at::Tensor::sigmoid}, {kDetach, &at::Tensor::detach}};
  static const std::map<Term::Kind, at::Tensor (*)(X, X)> binary = {
      {kAdd, [](X x, X y) { return x.add(y); }},      {kSubtract, [](X x, X y) { return x.sub(y); }},
      {kMultiply, [](X x, X y) { return x.mul(y); }}, {kDivide, [](X x, X y) { return x.div(y); }},
      {kPower, [](X x, X y) { return x.pow(y); }},    {kLess, [](X x, X y) { return x.lt(y); }},
      {kEqual, [](X x, X y) { return x.eq(y); }},     {kLessOrEqual, [](X x, X y) { return x.le(y); }}};
  if (kind == kWhere) return at::where(a.to(at::kBool), b, c);
  if (kind == kNormalCdf) return at::special_ndtr(a);
  return unary.contains(kind) ? (a.*unary.at(kind))() : binary.at(kind)(a, b);
}

}  // namespace

Kernel expression_kernel(const FusedGraph& graph, const Node& node) {
  if (!graph.varies(node)) return {};
  const Value& result = graph.values[node.results[0]];
  at::ScalarType type = at::isFloatingType(result.dtype) ? result.dtype : at::kFloat;
  for (const ValueId id : node.inputs()) {
    if (result.dtype == at::kBool && at::isFloatingType(graph.values[id].dtype)) type = graph.values[id].dtype;
  }
  const Expression expression = *expression_of(graph, node);
  std::map<size_t, TrialNumbers> numbers;  // By term.
  for (size_t index = 0; const Term& term : expression.terms) {
    const auto position = static_cast<size_t>(term.kind == Term::kInput ? term.number : 0);
    if (term.kind == Term::kConstant) numbers.emplace(index, std::vector(graph.width(), term.number));
    if (term.kind == Term::kInput && node.tensor(position) == kNoValue)
      numbers.emplace(index, graph.numbers(node.arguments[position]));
    ++index;
  }
  std::vector<int64_t> by_trial(1 + result.sizes.size(), 1);
  by_trial[0] = -1;
  return [=, &graph, &node, &result](Frame& frame) {
    std::vector<at::Tensor> values;
    const auto operand = [&](int index) { return index < 0 ? at::Tensor() : values[index]; };
    for (const Term& term : expression.terms) {
      if (const auto number = numbers.find(values.size()); number != numbers.end()) {
        values.push_back(number->second.as(frame.keys->seeds.options().dtype(type)).view(by_trial));
      } else if (term.kind == Term::kInput) {
        values.push_back(aligned(graph, frame, node.tensor(static_cast<size_t>(term.number)), result.sizes.size()));
        values.back() = values.back().to(type);
      } else {
        values.push_back(value_of(term.kind, operand(term.of[0]), operand(term.of[1]), operand(term.of[2])));
      }
    }
    frame.values[node.results[0]] = values[expression.result].expand(with_trials(graph.width(), result.sizes));
  };
}

}  // namespace hfta::fused
