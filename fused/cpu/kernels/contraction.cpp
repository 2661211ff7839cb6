#include "fused/cpu/kernels/contraction.h"

#include <algorithm>
#include <utility>

#include "fused/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/kernels/contraction.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {
namespace {

// A tile of the result is summed in registers. Its rows of `left`, for a block of terms, are packed into a *panel* that
// stays in the first-level cache. The part of `right` that a block of columns reads stays in the second.
constexpr int kMostRows = 4;
constexpr size_t kBlockTerms = 168;  // It decides the order of the sums, so it is the same for every vector.
constexpr size_t kBlockColumns = 120;

// Where a kernel takes the factors of `left` from.
enum class Left {
  kInPlace,
  kDepthwise,  // In place, and each row has its own part of `right`.
  kPacking,    // In place, and it copies them to the panel for the tiles that follow.
  kPacked,
};

struct Factors {
  const float* left;
  int64_t left_stride;
  const float* right;
  int64_t right_stride;
};

template <Left kLeft, int kRows, int kColumns>
HWY_INLINE void add_term(const Factors& from, Offsets term, const int64_t (&columns)[kColumns], float* panel,
                         Vector (&sums)[kRows][kColumns]) {
  const float* left = from.left + term.other * kLanes;
  const float* right = from.right + term.right * kLanes;
  const auto factor_of = [&](int r) HWY_ATTR {
    const Vector factor = kLeft == Left::kPacked ? load(panel, r) : load(left, r * from.left_stride);
    if (kLeft == Left::kPacking) store(factor, panel, r);
    return factor;
  };
  if constexpr (kLeft == Left::kDepthwise) {
    HFTA_EACH(r, kRows) {
      const Vector factor = factor_of(r);
      HFTA_EACH(c, kColumns) sums[r][c] = hn::MulAdd(factor, load(right, columns[c]), sums[r][c]);
      right += from.right_stride * kLanes;
    }
  } else if constexpr (kRows <= kColumns) {  // The shorter side waits in registers.
    Vector factors[kRows];
    HFTA_EACH(r, kRows) factors[r] = factor_of(r);
    HFTA_EACH(c, kColumns) {
      const Vector other = load(right, columns[c]);
      HFTA_EACH(r, kRows) sums[r][c] = hn::MulAdd(factors[r], other, sums[r][c]);
    }
  } else {
    Vector others[kColumns];
    HFTA_EACH(c, kColumns) others[c] = load(right, columns[c]);
    HFTA_EACH(r, kRows) {
      const Vector factor = factor_of(r);
      HFTA_EACH(c, kColumns) sums[r][c] = hn::MulAdd(factor, others[c], sums[r][c]);
    }
  }
}

// For kRows rows, and a multiple of kColumns columns.
template <Left kLeft, int kRows, int kColumns>
void contract_tiles(const Contraction& part, std::span<const Offsets> columns, float* panel) {
  for (const Offsets* tile = columns.data(); tile != columns.data() + columns.size(); tile += kColumns) {
    int64_t rights[kColumns];
    Vector sums[kRows][kColumns];
    HFTA_EACH(c, kColumns) rights[c] = tile[c].right;
    HFTA_EACH(r, kRows) HFTA_EACH(c, kColumns) sums[r][c] = all(0);
    HFTA_EACH(r, kRows) prefetch<kColumns>(part.out + (tile->other + r * part.out_stride) * kLanes);
    // A copy, which no store can change.
    const Factors factors{part.left, part.left_stride, part.right, part.right_stride};
    float* packed = panel;
    for (const Offsets& term : part.terms) {
      add_term<kLeft>(factors, term, rights, packed, sums);
      if (kLeft == Left::kPacking || kLeft == Left::kPacked) packed += kRows * kLanes;
    }

    const int64_t out_stride = part.out_stride;
    float* const corner = part.out;
    if (part.bias && !part.adds) {
      HFTA_EACH(r, kRows) HFTA_EACH(c, kColumns) sums[r][c] += load(part.bias, r);
    }
    if (part.adds) {
      HFTA_EACH(c, kColumns) {
        float* out = corner + tile[c].other * kLanes;
        HFTA_EACH(r, kRows) store(sums[r][c] + load(out, r * out_stride), out, r * out_stride);
      }
    } else {
      HFTA_EACH(c, kColumns) {
        float* out = corner + tile[c].other * kLanes;
        HFTA_EACH(r, kRows) store(sums[r][c], out, r * out_stride);
      }
    }
  }
}

template <Left kLeft, int kRows, int... kIndex>
constexpr auto kernels_by_columns(std::integer_sequence<int, kIndex...> /*unused*/) {
  return std::array{contract_tiles<kLeft, kRows, kIndex + 1>...};
}

template <int kRows>
void contract_panel(const Contraction& part) {
  constexpr int kColumns = kRegisters == 32 ? 6 : kRows == kMostRows ? 3 : 4;
  constexpr auto kCounts = std::make_integer_sequence<int, kColumns>();
  static constexpr std::array kKernels = {kernels_by_columns<Left::kInPlace, kRows>(kCounts),
                                          kernels_by_columns<Left::kDepthwise, kRows>(kCounts)};
  const bool depthwise = part.right_stride != 0;
  const size_t rest = part.columns.size() % kColumns;
  const std::span<const Offsets> whole = part.columns.first(part.columns.size() - rest);
  if (!depthwise && whole.size() > size_t{kColumns} * 2) {
    HWY_ALIGN float panel[kBlockTerms * kRows * kLanes];
    contract_tiles<Left::kPacking, kRows, kColumns>(part, whole.first(kColumns), panel);
    contract_tiles<Left::kPacked, kRows, kColumns>(part, whole.subspan(kColumns), panel);
  } else if (!whole.empty()) {
    kKernels[depthwise][kColumns - 1](part, whole, nullptr);
  }
  if (rest > 0) kKernels[depthwise][rest - 1](part, part.columns.last(rest), nullptr);
}

void contract_block(const Contraction& block) {
  static constexpr std::array kByRows = {contract_panel<1>, contract_panel<2>, contract_panel<3>,
                                         contract_panel<kMostRows>};
  Contraction panel = block;
  for (int64_t remaining = block.rows; remaining > 0; remaining -= panel.rows) {
    // Panels of one or two rows are slow.
    panel.rows = remaining == 5 || remaining == 6 || remaining == 9 ? 3 : std::min<int64_t>(kMostRows, remaining);
    kByRows[panel.rows - 1](panel);
    if (remaining == panel.rows) break;
    panel.left += panel.rows * block.left_stride * kLanes;
    panel.right += panel.rows * block.right_stride * kLanes;
    panel.out += panel.rows * block.out_stride * kLanes;
    if (block.bias) panel.bias += panel.rows * kLanes;
  }
}

// Takes up to `most`, a multiple of 12, from the front of a list, and leaves no small remainder.
std::span<const Offsets> take_block(std::span<const Offsets>& list, size_t most) {
  const size_t count = list.size() <= most ? list.size() : list.size() < 2 * most ? (list.size() + 23) / 24 * 12 : most;
  return std::exchange(list, list.subspan(count)).first(count);
}

}  // namespace

void contract(const Contraction& contraction) {
  Contraction block = contraction;
  for (std::span<const Offsets> columns = contraction.columns; !columns.empty();) {
    block.adds = contraction.adds;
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

void contract(Simd simd, const Contraction& contraction) {
  const int64_t columns = std::ssize(contraction.columns);
  share_out(simd, columns, 12, contraction.rows * columns * std::ssize(contraction.terms) * simd.lanes(),
            [&](Range some) {
              Contraction part = contraction;
              part.columns = contraction.columns.subspan(some.first, some.count);
              HFTA_DISPATCH(contract)(part);
            });
}

}  // namespace hfta::fused::cpu
#endif
