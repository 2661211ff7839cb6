#pragma once

#include <array>
#include <optional>
#include <vector>

#include "fused/cpu/lanes/operators.h"

namespace hfta::fused::lanes {

// Where the matrices of a value [..., rows, columns] lie in some vectors. Each row is contiguous.
struct Heads {
  const float* values = nullptr;
  float* gradient = nullptr;  // Laid out as the values. It may be null.
  std::vector<int64_t> starts;
  int64_t row_stride = 0;
};

// The places of a value with these indices, or nothing if they are not so regular.
[[nodiscard]] std::optional<Heads> heads_at(const at::Tensor& indices);

// An attention's queries, keys and values. Where they are only views of what a layer made, they are read there, and
// the views are absorbed.
[[nodiscard]] std::array<Heads, 3> find_heads(const Node& attention, Workspace& workspace);

}  // namespace hfta::fused::lanes
