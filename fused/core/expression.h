#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace hfta::fused {

// One step of a pointwise expression. A truth is 1 or 0.
struct Term {
  enum Kind : uint8_t {
    kInput,     // The one with the index `number`.
    kConstant,  // `number`
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kPower,
    kLess,
    kLessOrEqual,
    kEqual,
    kWhere,  // The second operand if the first is not 0, and otherwise the third.
    kNegate,
    kAbs,
    kSign,
    kFloor,
    kRound,  // Halves go to the even number.
    kSqrt,
    kExp,
    kExpm1,
    kLog,
    kLog1p,
    kSin,
    kCos,
    kTanh,
    kSigmoid,
    kNormalCdf,
    kDetach,  // A copy that passes no gradient.
  };

  Kind kind = kConstant;
  std::array<int, 3> of = {-1, -1, -1};  // Its operands, which are earlier terms.
  double number = 0;
};

// Terms that may share operands, with none of them twice.
struct Expression {
  std::vector<Term> terms;
  int result = -1;
};

// A term of an expression that is being written. The expression must outlive it.
class Symbol {
 public:
  Symbol(Expression& expression, int index) : expression_(&expression), index_(index) {}
  // Finds the term, or adds it.
  Symbol(Expression& expression, const Term& term);

  [[nodiscard]] int index() const { return index_; }
  [[nodiscard]] Symbol constant(double number) const { return {*expression_, Term{.number = number}}; }
  // The term of this kind with this as its first operand.
  [[nodiscard]] Symbol operator()(Term::Kind kind) const { return {*expression_, Term{kind, {index_, -1, -1}}}; }
  [[nodiscard]] Symbol operator()(Term::Kind kind, Symbol b) const {
    return {*expression_, Term{kind, {index_, b.index_, -1}}};
  }
  [[nodiscard]] Symbol where(Symbol yes, Symbol no) const {
    return {*expression_, Term{Term::kWhere, {index_, yes.index_, no.index_}}};
  }

  Symbol operator-() const { return (*this)(Term::kNegate); }
  Symbol operator+(Symbol b) const { return (*this)(Term::kAdd, b); }
  Symbol operator-(Symbol b) const { return (*this)(Term::kSubtract, b); }
  Symbol operator*(Symbol b) const { return (*this)(Term::kMultiply, b); }
  Symbol operator/(Symbol b) const { return (*this)(Term::kDivide, b); }
  Symbol operator<(Symbol b) const { return (*this)(Term::kLess, b); }
  Symbol operator<=(Symbol b) const { return (*this)(Term::kLessOrEqual, b); }
  Symbol operator+(double b) const { return *this + constant(b); }
  Symbol operator*(double b) const { return *this * constant(b); }
  [[nodiscard]] Symbol is(double b) const { return (*this)(Term::kEqual, constant(b)); }

 private:
  Expression* expression_;
  int index_;
};

// Writes `inner` into the expression of the symbols, with `inputs` for its own, and gives its result.
[[nodiscard]] Symbol substitute(const Expression& inner, const std::vector<Symbol>& inputs, Expression& into);

// Adds the terms that take the gradient of the result, which is the term `seed`, back to each of `terms`. Gives those,
// by the same place. They are PyTorch's at corners too.
[[nodiscard]] std::vector<int> differentiate(Expression& expression, int seed, const std::vector<int>& terms);

}  // namespace hfta::fused
