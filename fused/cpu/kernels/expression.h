#pragma once

#include <span>

#include "fused/core/expression.h"
#include "fused/cpu/kernels/vector.h"

namespace hfta::fused::cpu {

// Some floats, as an instruction reads or writes them.
struct Register {
  float* data = nullptr;
  int64_t step = 1;  // With 0 they are kMostLanes floats, which repeat.
};

// A term, with registers for its result and its operands. The result's may be an operand's.
struct Instruction {
  Term::Kind kind = Term::kDetach;
  int to = 0;
  std::array<int, 3> of{};
};

// Runs each instruction on `count` floats, whichever trials those belong to.
void evaluate(std::span<const Instruction> instructions, const Register* registers, int64_t count);

}  // namespace hfta::fused::cpu
