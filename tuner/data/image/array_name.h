#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tuner/data/core/origin.h"

namespace hfta::tuner {

// What the name of a file or an array says by convention, as in "x_train" or "t10k-labels-idx1-ubyte.gz".
struct ArrayName {
  enum class Holds { kUnknown, kInputs, kLabels };

  explicit ArrayName(std::string name);

  std::string text;
  Holds holds = Holds::kUnknown;
  std::optional<Origin> origin;      // kMain for training rows.
  std::vector<std::string> subject;  // Its other words, which inputs and their labels share.
  std::vector<std::string> words;    // All but those that give `origin`.
};

}  // namespace hfta::tuner
