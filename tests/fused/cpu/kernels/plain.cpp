#include "tests/fused/cpu/kernels/plain.h"

#include <cmath>

namespace hfta::fused::cpu::test {
namespace {

Doubles lane_of(const Floats& vectors, int64_t lane) {
  Doubles values;
  for (int64_t i = lane, step = simd().lanes(); i < vectors.size(); i += step) values.push_back(vectors[i]);
  return values;
}

testing::AssertionResult matches(const Floats& vectors, const std::function<Doubles(int64_t lane)>& wanted_in) {
  for (int64_t lane = 0; lane < simd().lanes(); ++lane) {
    const Doubles got = lane_of(vectors, lane), wanted = wanted_in(lane);
    if (got.size() != wanted.size())
      return testing::AssertionFailure() << got.size() << " values, not " << wanted.size();
    for (size_t i = 0; i < got.size(); ++i) {
      if (std::abs(got[i] - wanted[i]) <= 1e-5 * (1 + std::abs(wanted[i]))) continue;  // NaN fails too.
      return testing::AssertionFailure() << "value " << i << " of lane " << lane << " is " << got[i] << ", not "
                                         << wanted[i];
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace

Plain::Plain(const std::vector<const Floats*>& inputs, Function function)
    : lanes_(simd().lanes()), function_(std::move(function)) {
  for (int64_t lane = 0; lane < simd().lanes(); ++lane) {
    for (const Floats* input : inputs) lanes_[lane].push_back(lane_of(*input, lane));
  }
}

testing::AssertionResult Plain::gives(const Floats& result) const {
  return matches(result, [&](int64_t lane) { return function_(lanes_[lane], lane); });
}

testing::AssertionResult Plain::has_gradient(size_t input, const Floats& dy, const Floats& gradient) const {
  constexpr double kStep = 0x1p-26;  // Small, so that it seldom crosses the kink of a maximum.
  return matches(gradient, [&](int64_t lane) {
    Lane in = lanes_[lane];
    const Doubles weights = lane_of(dy, lane);
    Doubles slopes;
    for (double& value : in[input]) {
      value += kStep;
      const Doubles above = function_(in, lane);
      value -= 2 * kStep;
      const Doubles below = function_(in, lane);
      value += kStep;
      double change = 0;
      for (size_t i = 0; i < weights.size(); ++i) change += weights[i] * (above.at(i) - below.at(i));
      slopes.push_back(change / (2 * kStep));
    }
    return slopes;
  });
}

}  // namespace hfta::fused::cpu::test
