#include "fused/cpu/kernels/product.h"

#include <algorithm>
#include <utility>

#include "fused/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/kernels/product.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include <hwy/aligned_allocator.h>

#include "fused/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {
namespace {

// A tile of the result is summed in registers. Its rows of `left` are packed into a *panel*, [depth, kTileRows], which
// stays in the first-level cache while the columns of `right` stream past it from the second.
// So further registers go to rows, which spare the second-level cache.
constexpr int kTileRows = kRegisters / 4;
constexpr int kTileColumns = 3;

constexpr int64_t kVectorBytes = kLanes * sizeof(float);
constexpr int64_t kPanelDepth = 16384 / (kTileRows * kVectorBytes);
// A block of `right` this large stays in the second-level cache while all the panels pass it.
constexpr int64_t kBlockBytes = 262144;

// Memory that is wanted soon. Each tile fetches a share of it.
struct Wanted {
  const float* data = nullptr;
  int64_t steps = 0;
  int64_t steps_per_tile = 0;
  int64_t step = 0;   // In floats, as the next is.
  int64_t apart = 0;  // Of the kTileRows places at each step.

  HWY_INLINE void fetch_share() {
    for (const int64_t end = std::max<int64_t>(0, steps - steps_per_tile); steps > end; --steps, data += step) {
      HFTA_EACH(r, kTileRows) __builtin_prefetch(data + r * apart, 0, 2);
    }
  }
};

// The next block of `right`, as runs of cache lines. Each tile of the present block fetches a share of it.
struct NextBlock {
  static constexpr int64_t kLineFloats = 16;

  const float* run = nullptr;
  int64_t runs = 0;
  int64_t run_floats = 0, run_stride = 0;
  int64_t lines_per_tile = 0;
  int64_t at = 0;  // In the present run.

  HWY_INLINE void fetch_share() {
    if (runs == 0) return;
    const int64_t end = std::min(run_floats, at + lines_per_tile * kLineFloats);
    for (; at < end; at += kLineFloats) __builtin_prefetch(run + at, 0, 2);
    if (at < run_floats) return;
    at = 0;
    run += run_stride;
    --runs;
  }
};

// A panel against some columns. The kernels move it on as they do them.
struct Strip {
  Product product;
  float* panel;
  bool starts;  // Whether this part of the depth starts the sums.
  Wanted wanted;
  NextBlock* next_block;  // Null if there is none.
};

// Calls visit(row, column, address) for a tile that is laid out as `out`.
template <int kRows, int kColumns, typename Float, typename Visit>
HWY_INLINE void for_each_sum(const Matrix<float>& out, Float* corner, const Visit& visit) {
  const int64_t row_stride = out.row_stride, column_stride = out.column_stride;
  HFTA_EACH(c, kColumns) {
    HFTA_EACH(r, kRows) visit(r, c, corner + r * row_stride * kLanes);
    corner += column_stride * kLanes;
  }
}

// The first tile of a strip packs the panel as it goes, since those stores cost nothing beside its multiply-adds.
template <bool kShared, bool kPacks, int kRows, int kColumns>
void multiply_tiles(Strip& strip, int64_t tiles) {
  constexpr int64_t kElement = kShared ? 1 : kLanes;
  Product& product = strip.product;
  for (; tiles > 0; --tiles) {
    Vector sums[kRows][kColumns];
    if (!strip.starts) {
      for_each_sum<kRows, kColumns>(product.out, product.out.data,
                                    [&](int r, int c, const float* at) HWY_ATTR { sums[r][c] = load(at, 0); });
    } else if (product.bias) {
      HFTA_EACH(r, kRows) HFTA_EACH(c, kColumns) sums[r][c] = load(product.bias, r);
    } else {
      HFTA_EACH(r, kRows) HFTA_EACH(c, kColumns) sums[r][c] = all(0);
    }
    strip.wanted.fetch_share();
    if (HWY_UNLIKELY(strip.next_block != nullptr)) strip.next_block->fetch_share();
    if (product.out.row_stride == 1) {  // The columns are then far apart, where the processor does not look ahead.
      HFTA_EACH(c, kColumns) {
        prefetch<kRows>(product.out.data + c * product.out.column_stride * kLanes);
        if (product.gate) prefetch<kRows>(product.gate + c * product.out.column_stride * kLanes);
      }
    }

    Matrix<const float> left = product.left, right = product.right;
    float* panel = strip.panel;
    Vector rights[kColumns];
    const auto load_right = [&](int c) HWY_ATTR {
      const float* element = right.data + c * right.row_stride * kElement;
      rights[c] = kShared ? all(*element) : load(element, 0);
    };
    // Each of `rights` is loaded for the next term as soon as this one is done with it, so that no load is waited for.
    const auto add_term = [&](bool has_next) HWY_ATTR __attribute__((always_inline)) {
      right.data += right.column_stride * kElement;
      HFTA_EACH(r, kRows) {
        const Vector factor = kPacks ? load(left.data, r * left.row_stride) : load(panel, r);
        if (kPacks) store(factor, panel, r);
        HFTA_EACH(c, kColumns) {
          sums[r][c] = hn::MulAdd(factor, rights[c], sums[r][c]);
          if (r == kRows - 1 && has_next) load_right(c);
        }
      }
      left.data += left.column_stride * kLanes;
    };
    HFTA_EACH(c, kColumns) load_right(c);
    const float* const last = panel + (product.depth - 1) * kTileRows * kLanes;
    HWY_UNROLL(2)
    for (; panel != last; panel += kTileRows * kLanes) add_term(true);
    add_term(false);

    if (product.rectify) {
      HFTA_EACH(r, kRows) HFTA_EACH(c, kColumns) sums[r][c] = where_positive(sums[r][c], sums[r][c]);
    }
    if (product.gate) {
      if (product.gain) {
        HFTA_EACH(r, kRows) HFTA_EACH(c, kColumns) sums[r][c] *= load(*product.gain);
      }
      for_each_sum<kRows, kColumns>(product.out, product.gate, [&](int r, int c, const float* at) HWY_ATTR {
        sums[r][c] = where_positive(load(at, 0), sums[r][c]);
      });
      product.gate += kColumns * product.out.column_stride * kLanes;
    }
    for_each_sum<kRows, kColumns>(product.out, product.out.data,
                                  [&](int r, int c, float* at) HWY_ATTR { store(sums[r][c], at, 0); });
    product.out.data += kColumns * product.out.column_stride * kLanes;
    product.right.data += kColumns * product.right.row_stride * kElement;
  }
}

template <bool kShared, int... kIndex>
constexpr auto tile_kernels(std::integer_sequence<int, kIndex...> /*unused*/) {
  return std::array{multiply_tiles<kShared, false, kIndex / kTileColumns + 1, kIndex % kTileColumns + 1>...};
}

template <bool kShared>
void multiply_strip(Strip& strip) {
  static constexpr auto kKernels = tile_kernels<kShared>(std::make_integer_sequence<int, kTileRows * kTileColumns>());
  const Product& product = strip.product;
  int64_t tiles = product.columns / kTileColumns;
  const int64_t rest = product.columns % kTileColumns;
  if (product.rows == kTileRows && tiles > 0) {
    multiply_tiles<kShared, true, kTileRows, kTileColumns>(strip, 1);
    --tiles;
  } else {
    for (int64_t k = 0; k < product.depth; ++k) {
      for (int64_t r = 0; r < product.rows; ++r) {
        store(load(product.left.data, r * product.left.row_stride + k * product.left.column_stride), strip.panel,
              k * kTileRows + r);
      }
    }
  }
  const auto* by_columns = &kKernels[(product.rows - 1) * kTileColumns];
  if (tiles > 0) by_columns[kTileColumns - 1](strip, tiles);
  if (rest > 0) by_columns[rest - 1](strip, 1);
}

// The size of equal parts of `count` that are at most about `most`, and a multiple of `unit`.
int64_t part_of(int64_t count, int64_t most, int64_t unit) {
  return count <= most ? count : hwy::DivCeil(count, hwy::DivCeil(count, most) * unit) * unit;
}

// The panel of these terms from `row` on, against all the columns of `block`, or of any `copy` of them. It fetches any
// panel at `next`.
void multiply_panel(const Product& block, int64_t row, Range terms, Matrix<const float> copy, const float* next,
                    NextBlock& next_block) {
  HWY_ALIGN float panel[kPanelDepth * kTileRows * kLanes];
  Strip strip{block.part({row, std::min<int64_t>(kTileRows, block.rows - row)}, {0, block.columns}, terms, kLanes),
              panel,
              terms.first == 0,
              {},
              next_block.runs > 0 ? &next_block : nullptr};
  if (copy.data) strip.product.right = copy;
  if (terms.first + terms.count < block.depth) {
    strip.product.rectify = false;
    strip.product.gate = nullptr;
  }
  if (next) {
    const bool along_rows = block.left.column_stride == 1;  // A cache line then holds several steps.
    const int64_t per_step = along_rows ? std::max<int64_t>(1, 64 / kVectorBytes) : 1;
    const auto steps = static_cast<uint32_t>(terms.count / per_step);
    strip.wanted = {next, steps, steps * kTileColumns / static_cast<uint32_t>(block.columns) + 1,
                    per_step * block.left.column_stride * kLanes, block.left.row_stride * kLanes};
  }
  (block.right_is_shared ? multiply_strip<true> : multiply_strip<false>)(strip);
}

NextBlock block_at(const Product& product, Range columns, Range terms, int64_t tiles) {
  const Matrix<const float>& right = product.right;
  const bool along_terms = right.column_stride == 1;
  NextBlock block{right.data + (columns.first * right.row_stride + terms.first * right.column_stride) * kLanes,
                  along_terms ? columns.count : terms.count, (along_terms ? terms.count : columns.count) * kLanes,
                  (along_terms ? right.row_stride : right.column_stride) * kLanes};
  block.lines_per_tile =
      hwy::DivCeil(hwy::DivCeil(block.run_floats, NextBlock::kLineFloats), std::max<int64_t>(1, tiles / block.runs));
  return block;
}

// A copy of some terms of `right`, with each column's side by side. Far apart, they would crowd a few sets of the
// cache.
Matrix<const float> packed(const Product& block, Range terms) {
  thread_local hwy::AlignedFreeUniquePtr<float[]> room;
  thread_local int64_t floats = 0;
  const int64_t stride = terms.count + 2;
  if (const int64_t needed = block.columns * stride * kLanes; needed > floats) {
    room = hwy::AllocateAligned<float>(needed);
    floats = room ? needed : 0;
    if (!room) throw std::bad_alloc();
  }
  float* const copy = room.get();
  const int64_t columns = block.columns, apart = block.right.column_stride;
  const float* const first = block.right.data + terms.first * apart * kLanes;
  for_each_part(terms.count, 4, [&](Range some) HWY_ATTR {
    for (int64_t c = 0; c < columns; ++c) {
      for (int64_t k = some.first; k < some.first + some.count; ++k)
        store(load(first, k * apart + c), copy, c * stride + k);
    }
  });
  return {copy, stride, 1};
}

}  // namespace

void multiply(const Product& product) {
  const int64_t budget = kBlockBytes / kVectorBytes * (product.right_is_shared ? kLanes : 1);
  const int64_t panel_depth = part_of(product.depth, kPanelDepth, 1);
  const int64_t columns = part_of(product.columns, budget / panel_depth, kTileColumns);
  const int64_t span = std::max<int64_t>(1, budget / (columns * panel_depth)) * panel_depth;
  const bool fetches = product.rows * product.depth * kVectorBytes > kBlockBytes;
  const bool is_right_large = !product.right_is_shared && product.columns * product.depth > 2 * budget;
  const bool packs = is_right_large && product.right.column_stride != 1 && product.rows >= 32;
  for_each_part(product.columns, columns, [&](Range some_columns) {
    const Product block = product.part({0, product.rows}, some_columns, {0, product.depth}, kLanes);
    for_each_part(product.depth, span, [&](Range terms) {
      const bool ends = terms.first + terms.count == product.depth;
      const int64_t next_column = some_columns.first + (ends ? some_columns.count : 0),
                    after = ends ? 0 : terms.first + span;
      NextBlock next_block;
      if (is_right_large && next_column < product.columns) {
        next_block = block_at(
            product, {next_column, std::min(columns, product.columns - next_column)},
            {after, std::min(span, product.depth - after)},
            product.rows / kTileRows * (some_columns.count / kTileColumns) * hwy::DivCeil(terms.count, panel_depth));
      }
      const Matrix<const float> copy = packs ? packed(block, terms) : Matrix<const float>();
      for (int64_t row = 0; row < product.rows; row += kTileRows) {
        for_each_part(terms.count, panel_depth, [&](Range some) {
          const bool is_last = some.first + some.count == terms.count;
          const int64_t next_row = is_last ? row + kTileRows : row;
          const int64_t next_term = terms.first + (is_last ? 0 : some.first + some.count);
          const int64_t next = next_row * product.left.row_stride + next_term * product.left.column_stride;
          multiply_panel(block, row, {terms.first + some.first, some.count},
                         {packs ? copy.data + some.first * kLanes : nullptr, copy.row_stride, 1},
                         fetches && next_row + kTileRows <= product.rows ? product.left.data + next * kLanes : nullptr,
                         next_block);
        });
      }
    });
  });
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

void multiply(Simd simd, const Product& product) {
  const Range rows{0, product.rows}, columns{0, product.columns};
  const bool by_rows = product.rows >= product.columns;
  share_out(simd, by_rows ? product.rows : product.columns, kMostLanes,
            product.rows * product.columns * product.depth * simd.lanes(), [&](Range some) {
              HFTA_DISPATCH(multiply)(
                  product.part(by_rows ? some : rows, by_rows ? columns : some, {0, product.depth}, simd.lanes()));
            });
}

}  // namespace hfta::fused::cpu
#endif
