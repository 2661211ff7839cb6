#pragma once

#include <functional>
#include <vector>

#include "tests/fused/cpu/kernels/every_target.h"

namespace hfta::fused::cpu::test {

using Doubles = std::vector<double>;
using Lane = std::vector<Doubles>;  // One trial's part of each input.

// What a kernel should compute, as a plain loop over one trial's numbers. Values must be of the order of 1.
class Plain {
 public:
  using Function = std::function<Doubles(const Lane& in, int64_t lane)>;

  // Copies the inputs, which are vectors. So make it before a kernel overwrites one.
  Plain(const std::vector<const Floats*>& inputs, Function function);

  [[nodiscard]] testing::AssertionResult gives(const Floats& result) const;
  // In one of the inputs, given the result's gradient. It is found by central differences.
  [[nodiscard]] testing::AssertionResult has_gradient(size_t input, const Floats& dy, const Floats& gradient) const;

 private:
  std::vector<Lane> lanes_;
  Function function_;
};

}  // namespace hfta::fused::cpu::test
