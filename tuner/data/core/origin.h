#pragma once

#include <cstdint>
#include <map>

namespace hfta::tuner {

// Where rows come from: the data that is split, or files that hold a whole part.
enum class Origin : uint8_t { kMain, kValidation, kTest };

using RowCounts = std::map<Origin, int64_t>;

}  // namespace hfta::tuner
