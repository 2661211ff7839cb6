#pragma once

#include <ATen/core/ivalue.h>

#include <vector>

namespace c10 {
class OperatorHandle;
}

namespace hfta::fused {

// Does a call of feature dropout, alpha dropout or attention with dropout through other operators, of which only plain
// `dropout` draws. So there is one generator of masks, and any rule for `dropout` serves them all. The result takes the
// arguments' place on the stack. Returns false, having done nothing, for any other call or one that draws nothing.
bool run_through_plain_dropout(const c10::OperatorHandle& op, std::vector<c10::IValue>& stack);

}  // namespace hfta::fused
