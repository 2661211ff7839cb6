#pragma once

#include <vector>

#include "models/mlp.h"
#include "models/network.h"

namespace hfta::models {

struct TabularInput {
  int64_t categories = 0;     // If above 0, the input is a category's number from 1, or 0 for none.
  std::vector<double> edges;  // Of its bins, rising. It may have none.
};

// An MLP over embedded inputs. A number enters softly clipped, and as a piecewise-linear encoding over its bins
// (Gorishniy et al., 2022). Numbered categories enter through learned vectors, which start at 0. The MLP's `inputs` are
// not used. Throws std::invalid_argument for an unknown activation.
[[nodiscard]] Network make_tabular(const std::vector<TabularInput>& inputs, const MlpOptions& options);

}  // namespace hfta::models
