#pragma once

#include <c10/util/ArrayRef.h>

#include <cstdint>
#include <vector>

namespace hfta::fused {

// The shape of a per-trial value: [trials, sizes...].
[[nodiscard]] inline std::vector<int64_t> with_trials(int64_t trials, c10::IntArrayRef sizes) {
  std::vector<int64_t> all{trials};
  for (const int64_t size : sizes) all.push_back(size);
  return all;
}

}  // namespace hfta::fused
