#include "fused/core/expression.h"

#include <algorithm>
#include <bit>
#include <numbers>
#include <optional>

namespace hfta::fused {
namespace {

// The part of the gradient `g` of y that goes to its operand at `place`, if any does.
std::optional<Symbol> slope(Expression& all, Symbol y, Symbol g, size_t place) {
  using enum Term::Kind;
  const Term term = all.terms[y.index()];
  const Symbol a(all, term.of[0]), b(all, term.of[1]), zero = g.constant(0), one = g.constant(1);
  switch (term.kind) {
    case kAdd:
      return g;
    case kSubtract:
      return place == 0 ? g : -g;
    case kMultiply:
      return g * (place == 0 ? b : a);
    case kDivide:
      return place == 0 ? g / b : -(g * (y / b));
    case kPower:
      if (place == 0) return b.is(0).where(zero, g * (b * a(kPower, b - one)));
      return (a.is(0) * (zero <= b)).where(zero, g * (y * a(kLog)));
    case kWhere:
      if (place == 0) return std::nullopt;
      return place == 1 ? a.where(g, zero) : a.where(zero, g);
    case kNegate:
      return -g;
    case kAbs:
      return g * a(kSign);
    case kSqrt:
      return g / (y + y);
    case kExp:
      return g * y;
    case kExpm1:
      return g * (y + one);
    case kLog:
      return g / a;
    case kLog1p:
      return g / (a + one);
    case kSin:
      return g * a(kCos);
    case kCos:
      return -(g * a(kSin));
    case kTanh:
      return g * (one - y * y);
    case kSigmoid:
      return g * (y * (one - y));
    case kNormalCdf:
      return g * ((a * a * -0.5)(kExp) * (std::numbers::inv_sqrtpi / std::numbers::sqrt2));
    default:
      return std::nullopt;
  }
}

}  // namespace

Symbol::Symbol(Expression& expression, const Term& term) : expression_(&expression) {
  std::vector<Term>& terms = expression.terms;
  const auto is_same = [&](const Term& other) {
    return other.kind == term.kind && other.of == term.of &&
           std::bit_cast<uint64_t>(other.number) == std::bit_cast<uint64_t>(term.number);
  };
  index_ = static_cast<int>(std::ranges::find_if(terms, is_same) - terms.begin());
  if (index_ == std::ssize(terms)) terms.push_back(term);
}

Symbol substitute(const Expression& inner, const std::vector<Symbol>& inputs, Expression& into) {
  std::vector<Symbol> made;
  for (Term term : inner.terms) {
    for (int& operand : term.of) operand = operand < 0 ? operand : made[operand].index();
    made.push_back(term.kind == Term::kInput ? inputs[static_cast<size_t>(term.number)] : Symbol(into, term));
  }
  return made[inner.result];
}

std::vector<int> differentiate(Expression& expression, int seed, const std::vector<int>& terms) {
  std::vector<std::optional<Symbol>> gradients(expression.terms.size());
  gradients[expression.result] = Symbol(expression, seed);
  for (int index = expression.result; index >= 0; --index) {
    const std::optional<Symbol> gradient = gradients[index];
    for (size_t place = 0; gradient && place < 3 && expression.terms[index].of[place] >= 0; ++place) {
      const std::optional<Symbol> part = slope(expression, {expression, index}, *gradient, place);
      std::optional<Symbol>& sum = gradients[expression.terms[index].of[place]];
      if (part) sum = sum ? *sum + *part : *part;
    }
  }
  std::vector<int> found;
  for (const int term : terms) found.push_back(gradients[term].value_or(Symbol(expression, Term())).index());
  return found;
}

}  // namespace hfta::fused
