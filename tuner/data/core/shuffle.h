#pragma once

#include <cstdint>
#include <numeric>
#include <string_view>
#include <utility>
#include <vector>

#include "search/random.h"

namespace hfta::tuner {

// The numbers below `count` in a random order. Each purpose and round of one seed gives an unrelated order.
// Stored sweeps resume on these orders, so they must be the same with every compiler and in every version.
[[nodiscard]] inline std::vector<int64_t> shuffled(int64_t count, uint64_t seed, std::string_view purpose,
                                                   uint64_t round = 0) {
  const uint64_t key = search::derive(search::derive(seed, purpose), round);
  std::vector<int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  // Fisher and Yates. The remainder's bias is below count / 2^64.
  for (uint64_t left = order.size(); left > 1; --left) {
    std::swap(order[left - 1], order[search::derive(key, left) % left]);
  }
  return order;
}

}  // namespace hfta::tuner
