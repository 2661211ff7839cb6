#pragma once

#include <cstdint>

namespace hfta::fused {

// How many parts of `size` it takes to hold `count`.
constexpr int64_t divide_up(int64_t count, int64_t size) { return (count + size - 1) / size; }

}  // namespace hfta::fused
