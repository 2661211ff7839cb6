#include "fused/cpu/product.h"

#include <hwy/cache_control.h>

#include <algorithm>
#include <utility>

#include "fused/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/product.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {
namespace {

// A tile of the result is summed in registers. Its rows of `left`, the *panel*, stay in the first-level cache while
// the columns of `right` stream past them from the second.
constexpr int kTileRows = 4;
constexpr int kTileColumns = kRegisters == 16 ? 3 : 6;
constexpr int64_t kVectorBytes = kLanes * sizeof(float);
constexpr int64_t kPanelDepth = 16384 / (kTileRows * kVectorBytes);
constexpr int64_t kStreamBytes = 262144;
constexpr int64_t kLineFloats = 16;

struct Tile {
  Matrix<const float> left;  // Strides here are in floats.
  Matrix<const float> right;
  int64_t depth;
  int64_t row;
  int64_t column;
  bool first;  // Whether this part of the depth starts the sums,
  bool last;   // and whether it ends them.
};

template <bool kShared, int kRows, int kColumns>
void multiply_tile(const Product& product, const Tile& tile) {
  const int64_t row_stride = product.out.row_stride;
  const int64_t column_stride = product.out.column_stride;
  const int64_t corner = (tile.row * row_stride + tile.column * column_stride) * kLanes;
  float* out = product.out.data + corner;

  Vector sums[kRows][kColumns];
  if (tile.first) {
    HFTA_EACH(r, kRows) {
      const Vector start = product.bias ? load(product.bias, tile.row + r) : all(0);
      HFTA_EACH(c, kColumns) sums[r][c] = start;
    }
  } else {
    HFTA_EACH(r, kRows) HFTA_EACH(c, kColumns) sums[r][c] = load(out, r * row_stride + c * column_stride);
  }

  const float* left = tile.left.data;
  const float* right = tile.right.data;
  int64_t remaining = tile.depth;
  do {
    Vector rights[kColumns];
    HFTA_EACH(c, kColumns) {
      const float* element = right + c * tile.right.row_stride;
      rights[c] = kShared ? all(*element) : load(element, 0);
    }
    HFTA_EACH(r, kRows) {
      const Vector factor = load(left + r * tile.left.row_stride, 0);
      HFTA_EACH(c, kColumns) sums[r][c] = hn::MulAdd(factor, rights[c], sums[r][c]);
    }
    left += tile.left.column_stride;
    right += tile.right.column_stride;
  } while (--remaining != 0);

  if (tile.last && product.rectify) {
    HFTA_EACH(r, kRows) HFTA_EACH(c, kColumns) sums[r][c] = where_positive(sums[r][c], sums[r][c]);
  }
  if (tile.last && product.gate) {
    HFTA_EACH(r, kRows) HFTA_EACH(c, kColumns) {
      sums[r][c] = where_positive(load(product.gate + corner, r * row_stride + c * column_stride), sums[r][c]);
    }
  }
  HFTA_EACH(r, kRows) HFTA_EACH(c, kColumns) store(sums[r][c], out, r * row_stride + c * column_stride);
}

using TileKernel = void (*)(const Product&, const Tile&);

template <bool kShared, int... kIndex>
constexpr auto tile_kernels(std::integer_sequence<int, kIndex...> /*unused*/) {
  return std::array<TileKernel, sizeof...(kIndex)>{
      multiply_tile<kShared, kIndex / kTileColumns + 1, kIndex % kTileColumns + 1>...};
}

TileKernel tile_kernel(bool shared, int64_t rows, int64_t columns) {
  constexpr auto kShapes = std::make_integer_sequence<int, kTileRows * kTileColumns>();
  static constexpr std::array kKernels = {tile_kernels<false>(kShapes), tile_kernels<true>(kShapes)};
  return kKernels[shared][(rows - 1) * kTileColumns + columns - 1];
}

void prefetch(const float* data, int64_t rows, int64_t row_floats, int64_t floats) {
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = 0; i < floats; i += kLineFloats) __builtin_prefetch(data + row * row_floats + i, 0, 2);
  }
}

// A panel whose rows are not contiguous is copied, since strides of a power of two would evict it from the cache.
Matrix<const float> panel_of(const Matrix<const float>& left, int64_t row, int64_t rows, int64_t k, int64_t depth,
                             float* copy) {
  const float* corner = left.data + (row * left.row_stride + k * left.column_stride) * kLanes;
  if (left.column_stride == 1) return {corner, left.row_stride * kLanes, kLanes};
  for (int64_t j = 0; j < depth; ++j) {
    for (int64_t r = 0; r < rows; ++r) {
      store(load(corner, r * left.row_stride + j * left.column_stride), copy, j * kTileRows + r);
    }
  }
  return {copy, kLanes, kTileRows * kLanes};
}

// One panel, from `row` and depth `k`, against the columns from `begin` to `end`.
void multiply_panel(const Product& product, int64_t row, int64_t k, int64_t begin, int64_t end) {
  const int64_t rows = std::min<int64_t>(kTileRows, product.rows - row);
  const int64_t depth = std::min(kPanelDepth, product.depth - k);
  const int64_t element = product.right_is_shared ? 1 : kLanes;
  HWY_ALIGN float copy[kPanelDepth * kTileRows * kLanes];
  Tile tile{.left = panel_of(product.left, row, rows, k, depth, copy),
            .right = {nullptr, product.right.row_stride * element, product.right.column_stride * element},
            .depth = depth,
            .row = row,
            .first = k == 0,
            .last = k + depth == product.depth};

  // Each tile fetches its share of the panel below, so that large weights arrive from memory while we compute.
  const int64_t rows_below = std::min<int64_t>(kTileRows, product.rows - row - rows);
  const bool fetch_below = product.left.column_stride == 1 && rows_below > 0;
  const int64_t share = hwy::DivCeil(depth, hwy::DivCeil(end - begin, kTileColumns));
  int64_t fetched = 0;

  for (tile.column = begin; tile.column < end; tile.column += kTileColumns) {
    const int64_t columns = std::min<int64_t>(kTileColumns, end - tile.column);
    if (fetch_below && fetched < depth) {
      prefetch(tile.left.data + rows * tile.left.row_stride + fetched * kLanes, rows_below, tile.left.row_stride,
               std::min(share, depth - fetched) * kLanes);
      fetched += share;
    }
    for (const float* wanted : product.wanted_next) {
      if (!wanted || !tile.last) continue;
      prefetch(wanted + (row * product.wanted_row_stride + tile.column) * kLanes, rows,
               product.wanted_row_stride * kLanes, columns * kLanes);
    }
    tile.right.data = product.right.data + tile.column * tile.right.row_stride + k * tile.right.column_stride;
    tile_kernel(product.right_is_shared, rows, columns)(product, tile);
  }
}

}  // namespace

void multiply(const Product& product) {
  const int64_t column_bytes = product.depth * (product.right_is_shared ? kVectorBytes / kLanes : kVectorBytes);
  const int64_t blocks = hwy::DivCeil(product.columns, std::max<int64_t>(kStreamBytes / column_bytes, 24));
  const int64_t block = hwy::DivCeil(product.columns, blocks * kTileColumns) * kTileColumns;
  for (int64_t begin = 0; begin < product.columns; begin += block) {
    for (int64_t row = 0; row < product.rows; row += kTileRows) {
      for (int64_t k = 0; k < product.depth; k += kPanelDepth) {
        multiply_panel(product, row, k, begin, std::min(begin + block, product.columns));
      }
    }
  }
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

HWY_EXPORT(multiply);

void multiply(const Product& product) { HWY_DYNAMIC_DISPATCH(multiply)(product); }

}  // namespace hfta::fused::cpu
#endif
