#pragma once

#include <map>
#include <random>
#include <string>
#include <vector>

#include "tests/models/harness.h"

namespace hfta::fused::test {

using Sizes = std::vector<int64_t>;

// One tensor that an operator takes. With no `make`, it is undefined.
struct Operand {
  enum Role { kShared, kTrained, kBuffer };  // Part of the batch, a parameter, or a buffer of each trial.
  Role role = kShared;
  std::function<at::Tensor()> make;
};

// What a case's function is called with.
struct Inputs {
  std::vector<at::Tensor> operands;
  double trial = 0;  // For numbers in which the trials differ.
  bool training = false;

  const at::Tensor& operator[](size_t place) const { return operands[place]; }
  [[nodiscard]] std::optional<at::Tensor> optional(size_t place) const {
    return operands[place].defined() ? std::optional(operands[place]) : std::nullopt;
  }
};

// A suite that tries one operator on seeded random shapes.
class RuleTest : public OnDevice {
 protected:
  // Calls `one` `count` times, or a quarter as often on a GPU. Each has a seed of its own for the draws below, which a
  // failure names.
  void for_random_cases(int count, const std::function<void()>& one);
  int64_t draw(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  bool flip() { return draw(0, 1) == 1; }
  Sizes draw_sizes(int64_t axes, int64_t low, int64_t high);

  // Normal numbers.
  static Operand trained(const Sizes& sizes);
  // Shared in a third of the cases, and otherwise trained.
  Operand any(const Sizes& sizes);
  // Absent in a quarter of the cases.
  Operand maybe(const Sizes& sizes);

  // Trains on a loss of the function's result, fused and alone. Our own rule must run `op`, if one is named. Some
  // operand must be trained. On a CPU, each case runs again in float32, on lanes and as a single trial, with each
  // instruction set in turn.
  void expect_rule(const std::string& op, const std::vector<Operand>& operands,
                   const std::function<at::Tensor(const Inputs&)>& function);

  // Of the cases so far, at least this many ran `op` on a lane kernel.
  void expect_lanes_ran(const std::string& op, int least);

  Rule rule_ = Rule::kAten;  // With kLane, cases run only on lanes, where a kernel must run `op`.

 private:
  std::map<std::string, int> on_lanes_;
  int case_ = 0;
  std::mt19937_64 random_{static_cast<uint64_t>(case_)};
};

// a and then b.
Sizes operator+(Sizes a, const Sizes& b);

}  // namespace hfta::fused::test
