#pragma once

#include <stdexcept>

namespace hfta::tuner {

// A mistake in what the user gave us: exit status 2. The message names the place, the cause and the fix, as in
//   sweep.yaml:14: unknown parameter "weight_decy".
//   Did you mean "weight_decay"?
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace hfta::tuner
