#include "fused/cpu/contraction.h"

#include <algorithm>
#include <utility>

#include "fused/cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/contraction.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {
namespace {

// A tile of the result is summed in registers. A block of terms of its rows of `left` stays in the first-level cache,
// and the part of `right` that a block of columns reads stays in the second.
constexpr int kMostRows = 4;
constexpr int kMostColumns = kRegisters == 16 ? 4 : 6;
constexpr size_t kBlockTerms = 160;
constexpr size_t kBlockColumns = 96;

constexpr int columns_for(int64_t rows) { return kRegisters == 16 && rows == kMostRows ? 3 : kMostColumns; }

template <bool kDepthwise, int kRows, int kColumns>
HWY_INLINE void add_term(const float* left, int64_t left_stride, const float* const (&rights)[kColumns], int64_t offset,
                         int64_t right_stride, Vector (&sums)[kRows][kColumns]) {
  if constexpr (kDepthwise) {
    HFTA_EACH(r, kRows) {
      const Vector factor = load(left, r * left_stride);
      HFTA_EACH(c, kColumns) sums[r][c] = hn::MulAdd(factor, load(rights[c], offset + r * right_stride), sums[r][c]);
    }
  } else if constexpr (kRows <= kColumns) {  // The shorter side waits in registers.
    Vector factors[kRows];
    HFTA_EACH(r, kRows) factors[r] = load(left, r * left_stride);
    HFTA_EACH(c, kColumns) {
      const Vector right = load(rights[c], offset);
      HFTA_EACH(r, kRows) sums[r][c] = hn::MulAdd(factors[r], right, sums[r][c]);
    }
  } else {
    Vector factors[kColumns];
    HFTA_EACH(c, kColumns) factors[c] = load(rights[c], offset);
    HFTA_EACH(r, kRows) {
      const Vector factor = load(left, r * left_stride);
      HFTA_EACH(c, kColumns) sums[r][c] = hn::MulAdd(factor, factors[c], sums[r][c]);
    }
  }
}

// For kRows rows, and a multiple of kColumns columns.
template <bool kDepthwise, int kRows, int kColumns>
void contract_tiles(const Contraction& given) {
  const Contraction part = given;  // A copy, which no store can change.
  for (size_t first = 0; first < part.columns.size(); first += kColumns) {
    const float* rights[kColumns];
    Vector sums[kRows][kColumns];
    HFTA_EACH(c, kColumns) rights[c] = part.right + part.columns[first + c].right * kLanes;
    HFTA_EACH(r, kRows) HFTA_EACH(c, kColumns) sums[r][c] = all(0);
    for (const Offsets& term : part.terms) {
      add_term<kDepthwise>(part.left + term.other * kLanes, part.left_stride, rights, term.right, part.right_stride,
                           sums);
    }

    float* outs[kColumns];
    HFTA_EACH(c, kColumns) outs[c] = part.out + part.columns[first + c].other * kLanes;
    if (part.adds) {
      HFTA_EACH(r, kRows) HFTA_EACH(c, kColumns) sums[r][c] += load(outs[c], r * part.out_stride);
    } else if (part.bias) {
      HFTA_EACH(r, kRows) HFTA_EACH(c, kColumns) sums[r][c] += load(part.bias, r);
    }
    HFTA_EACH(r, kRows) HFTA_EACH(c, kColumns) store(sums[r][c], outs[c], r * part.out_stride);
  }
}

using TilesKernel = void (*)(const Contraction&);

template <bool kDepthwise, int... kIndex>
constexpr auto tiles_kernels(std::integer_sequence<int, kIndex...> /*unused*/) {
  return std::array<TilesKernel, sizeof...(kIndex)>{
      contract_tiles<kDepthwise, kIndex / kMostColumns + 1,
                     std::min(kIndex % kMostColumns + 1, columns_for(kIndex / kMostColumns + 1))>...};
}

// For at most kMostRows rows.
void contract_panel(Contraction& panel) {
  constexpr auto kShapes = std::make_integer_sequence<int, kMostRows * kMostColumns>();
  static constexpr std::array kKernels = {tiles_kernels<false>(kShapes), tiles_kernels<true>(kShapes)};
  const TilesKernel* by_columns = &kKernels[panel.right_stride != 0][(panel.rows - 1) * kMostColumns];
  const std::span<const Offsets> columns = panel.columns;
  const size_t rest = panel.rows == kMostRows ? columns.size() % columns_for(kMostRows) : columns.size() % kMostColumns;
  panel.columns = columns.first(columns.size() - rest);
  if (!panel.columns.empty()) by_columns[columns_for(panel.rows) - 1](panel);
  panel.columns = columns.last(rest);
  if (rest > 0) by_columns[rest - 1](panel);
}

void contract_block(const Contraction& block) {
  for (int64_t row = 0; row < block.rows;) {
    const int64_t remaining = block.rows - row;
    Contraction panel = block;
    // Panels of one or two rows are slow.
    panel.rows = remaining == 5 || remaining == 6 || remaining == 9 ? 3 : std::min<int64_t>(kMostRows, remaining);
    panel.left += row * block.left_stride * kLanes;
    panel.right += row * block.right_stride * kLanes;
    panel.out += row * block.out_stride * kLanes;
    if (block.bias) panel.bias += row * kLanes;
    contract_panel(panel);
    row += panel.rows;
  }
}

// Takes up to `most` from the front of a list, and leaves no small remainder.
std::span<const Offsets> take_block(std::span<const Offsets>& list, size_t most) {
  const size_t count = list.size() <= most ? list.size() : list.size() < 2 * most ? (list.size() + 23) / 24 * 12 : most;
  return std::exchange(list, list.subspan(count)).first(count);
}

}  // namespace

void contract(const Contraction& contraction) {
  for (std::span<const Offsets> columns = contraction.columns; !columns.empty();) {
    Contraction block = contraction;
    block.columns = take_block(columns, kBlockColumns);
    std::span<const Offsets> terms = contraction.terms;
    do {
      block.terms = take_block(terms, kBlockTerms);
      contract_block(block);
      block.adds = true;
    } while (!terms.empty());
  }
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

HWY_EXPORT(contract);

void contract(const Contraction& contraction) { HWY_DYNAMIC_DISPATCH(contract)(contraction); }

}  // namespace hfta::fused::cpu
#endif
