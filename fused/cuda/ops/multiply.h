#pragma once

#include <ATen/ops/empty.h>

#include <algorithm>

#include "fused/cuda/kernels/product.h"
#include "fused/cuda/ops/op.h"
#include "fused/cuda/runtime/launch.h"

namespace hfta::fused::cuda {

// Enough blocks to keep a large GPU busy. It is not read from the device, so that results do not depend on that.
inline constexpr int64_t kBusyBlocks = 512;

// The matrices of a [trials, groups * rows, ...] tensor, with its rows on `axis`. It may be undefined.
[[nodiscard]] inline Stack stack_of(const at::Tensor& tensor, int64_t groups = 1, int64_t axis = 1) {
  if (!tensor.defined()) return {};
  return {tensor.stride(0), groups, tensor.size(axis) / groups * tensor.stride(axis)};
}

// Stores left x right, on the device of `like`. A long sum with few results is shared between blocks.
template <typename Tile, typename Left, typename Right>
void multiply(const at::Tensor& like, const Left& left, const Right& right, const Result& result, ProductSizes sizes) {
  const Product<Left, Right, Tile> whole{left, right, result, sizes, 1, sizes.depth};
  const int64_t wanted_parts = std::min<int64_t>(2 * kBusyBlocks / whole.blocks(), sizes.depth / 512);
  if (wanted_parts < 2) return launch(like.device(), whole);

  const auto steps = static_cast<int>(divide_up(divide_up(sizes.depth, wanted_parts), Tile::kDepth) * Tile::kDepth);
  const auto parts = static_cast<int>(divide_up(sizes.depth, steps));
  const int64_t products = int64_t{sizes.rows} * sizes.columns, each = products + sizes.rows;
  const at::Tensor partial = at::empty({sizes.matrices, parts, each}, like.options());
  const Result to_partial{.data = floats(partial),
                          .stack = {each},
                          .row = {sizes.columns},
                          .row_sums = result.row_sums ? floats(partial) + products : nullptr,
                          .row_sums_stack = {each}};
  launch(like.device(), Product<Left, Right, Tile>{left, right, to_partial, sizes, parts, steps});
  for_each(like.device(), sizes.matrices * each, JoinParts{floats(partial), parts, sizes, result});
}

}  // namespace hfta::fused::cuda
