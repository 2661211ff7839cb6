#include "tuner/data/core/loaded_data.h"

#include <algorithm>
#include <ranges>
#include <set>

namespace hfta::tuner {

std::vector<double> TableEncoding::Input::edges(int64_t bins, int64_t most_splits) const {
  std::set<double> all;
  const int64_t most = std::ssize(quantiles) - 1;
  bins = std::min(bins, most);
  for (int64_t edge = 0; edge <= bins && bins > 0; ++edge) all.insert(quantiles[(edge * most + bins / 2) / bins]);
  for (const auto& [below, above] : splits | std::views::take(most_splits)) all.insert({below, above});
  return {all.begin(), all.end()};
}

}  // namespace hfta::tuner
