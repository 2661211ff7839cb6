#include <algorithm>

#include "fused/cpu/kernels/single.h"
#include "fused/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/kernels/single_product.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {
namespace {

using single::Interleaving;

// Calls move(row, index) for each block of 4 by 4, and move_one(row, index) for each element that is left.
template <typename Move, typename MoveOne>
HWY_INLINE void for_each_block(const Interleaving& shape, const Move& move, const MoveOne& move_one) {
  const int64_t rows = shape.rows / 4 * 4, count = shape.count / 4 * 4;
  for (int64_t row = 0; row < rows; row += 4) {
    for (int64_t i = 0; i < count; i += 4) move(row, i);
  }
  for (int64_t row = 0; row < shape.rows; ++row) {
    for (int64_t i = row < rows ? count : 0; i < shape.count; ++i) move_one(row, i);
  }
}

HWY_INLINE void transpose_block(const float* from, int64_t from_stride, float* to, int64_t to_stride) {
  constexpr hn::FixedTag<float, 4> kFour;
  const auto a = hn::LoadU(kFour, from), b = hn::LoadU(kFour, from + from_stride);
  const auto c = hn::LoadU(kFour, from + 2 * from_stride), d = hn::LoadU(kFour, from + 3 * from_stride);
  const auto ac_low = hn::InterleaveLower(a, c), ac_high = hn::InterleaveUpper(kFour, a, c);
  const auto bd_low = hn::InterleaveLower(b, d), bd_high = hn::InterleaveUpper(kFour, b, d);
  hn::StoreU(hn::InterleaveLower(ac_low, bd_low), kFour, to);
  hn::StoreU(hn::InterleaveUpper(kFour, ac_low, bd_low), kFour, to + to_stride);
  hn::StoreU(hn::InterleaveLower(ac_high, bd_high), kFour, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(kFour, ac_high, bd_high), kFour, to + 3 * to_stride);
}

void to_lanes(const Interleaving& shape, const float* rows, float* vectors) {
  const int64_t from = shape.row_stride, to = shape.vector_stride;
  for (int64_t i = 0; shape.rows < kLanes && i < shape.count; ++i) store(all(0), vectors + i * to, 0);
  for_each_block(
      shape,
      [=](int64_t row, int64_t i)
          HWY_ATTR { transpose_block(rows + row * from + i, from, vectors + i * to + row, to); },
      [=](int64_t row, int64_t i) HWY_ATTR { vectors[i * to + row] = rows[row * from + i]; });
}

void from_lanes(const Interleaving& shape, const float* vectors, float* rows) {
  const int64_t from = shape.vector_stride, to = shape.row_stride;
  for_each_block(
      shape,
      [=](int64_t row, int64_t i)
          HWY_ATTR { transpose_block(vectors + i * from + row, from, rows + row * to + i, to); },
      [=](int64_t row, int64_t i) HWY_ATTR { rows[row * to + i] = vectors[i * from + row]; });
}

// Both kinds of product go alike. The vectors lie along the result's *lines*. A few of them, for a block of terms, are
// packed into a *panel* that stays in the first-level cache. A tile of those by some columns is then summed in
// registers, with the other factor's numbers broadcast. A `Work` says where the numbers are:
//   pack(vector, terms, to, stride)   Copies one vector's factors into the panel.
//   column(c) + term(k)               The offset of a number in `broadcast`.
//   start(vector, c, terms)           What a sum starts from, unless it `starts_from_zero`,
//   epilogue(sum, vector, c)          what it becomes, if it `has_epilogue`,
//   finish(sum, vector, c, terms)     and where it goes. All of a tile's sums start before any finishes.
constexpr int64_t kPanelVectors = 3;
constexpr int64_t kPanelTerms =
    256;  // It decides the order of a contraction's sums, so it is the same for every vector.

// Columns past the last repeat it, and are not finished.
template <int kVectors, int kColumns, typename Work>
HWY_NOINLINE void multiply_tiles(const Work& given, const float* panel, int64_t first_vector, Range terms,
                                 Range columns) {
  const Work work = given;  // A copy, which no store can change.
  for (int64_t first = columns.first, end = first + columns.count; first < end; first += kColumns) {
    int64_t offsets[kColumns];
    Vector sums[kVectors][kColumns];
    HFTA_EACH(c, kColumns) offsets[c] = work.column(std::min(first + c, end - 1));
    if (work.starts_from_zero(terms)) {
      HFTA_EACH(c, kColumns) HFTA_EACH(v, kVectors) sums[v][c] = all(0);
    } else {
      HFTA_EACH(c, kColumns) {
        HFTA_EACH(v, kVectors) sums[v][c] = work.start(first_vector + v, std::min(first + c, end - 1), terms);
      }
    }
    work.prefetch_columns({first + kColumns, std::min<int64_t>(kColumns, end - first - kColumns)}, terms);
    HWY_UNROLL(2)
    for (int64_t k = 0; k < terms.count; ++k) {
      const float* numbers = work.broadcast + work.term(terms.first + k);
      Vector factors[kVectors];
      HFTA_EACH(v, kVectors) factors[v] = load(panel, k * kVectors + v);
      HFTA_EACH(c, kColumns) {
        const Vector number = all(numbers[offsets[c]]);
        HFTA_EACH(v, kVectors) sums[v][c] = hn::MulAdd(factors[v], number, sums[v][c]);
      }
    }
    if (work.has_epilogue(terms)) {
      HFTA_EACH(c, kColumns) {
        HFTA_EACH(v, kVectors) sums[v][c] = work.epilogue(sums[v][c], first_vector + v, std::min(first + c, end - 1));
      }
    }
    HFTA_EACH(c, kColumns) {
      if (first + c >= end) break;
      HFTA_EACH(v, kVectors) work.finish(sums[v][c], first_vector + v, first + c, terms);
    }
  }
}

template <int kVectors, int kColumns, typename Work>
void multiply_panel(const Work& work, int64_t first_vector, Range terms, int64_t columns) {
  HWY_ALIGN float panel[kPanelTerms * kVectors * kLanes];
  for (int v = 0; v < kVectors; ++v) work.pack(first_vector + v, terms, panel + v * kLanes, kVectors * kLanes);
  const int64_t rest = columns % kColumns <= kColumns / 2 ? columns % kColumns : 0;
  multiply_tiles<kVectors, kColumns>(work, panel, first_vector, terms, {0, columns - rest});
  multiply_tiles<kVectors, kColumns / 2>(work, panel, first_vector, terms, {columns - rest, rest});
}

// The last two vectors are always in one panel.
template <typename Work>
void multiply_panels(const Work& work, int64_t lines, int64_t columns, int64_t depth) {
  static constexpr std::array kByVectors = {multiply_panel<1, 8, Work>, multiply_panel<2, 6, Work>,
                                            multiply_panel<3, 4, Work>};
  const int64_t vectors = hwy::DivCeil(lines, kLanes);
  const int64_t blocks = std::max<int64_t>(1, hwy::DivCeil(depth, kPanelTerms)), each = hwy::DivCeil(depth, blocks);
  for (int64_t block = 0; block < blocks; ++block) {
    const Range terms{block * each, std::min(each, depth - block * each)};
    for (int64_t first = 0, count = 0; first < vectors; first += count) {
      count = vectors - first == 4 ? 2 : std::min(kPanelVectors, vectors - first);
      kByVectors[count - 1](work, first, terms, columns);
    }
  }
}

// The lines are the product's rows, which are contiguous in `out`. The last vector ends with them, and so may overlap
// the one before it. Only if there are fewer lines than lanes is a vector not full.
template <bool kIsFull>
struct ProductWork {
  Product product;
  const float* broadcast = product.right.data;
  bool has_bias_by_column = false;

  [[nodiscard]] HWY_INLINE int64_t line(int64_t vector) const {
    return kIsFull ? std::min(vector * kLanes, product.rows - kLanes) : 0;
  }
  [[nodiscard]] HWY_INLINE Vector read(const float* at) const {
    return kIsFull ? load(at, 0) : load_first(at, product.rows);
  }
  [[nodiscard]] HWY_INLINE int64_t column(int64_t c) const { return c * product.right.row_stride; }
  [[nodiscard]] HWY_INLINE int64_t term(int64_t k) const { return k * product.right.column_stride; }

  // A column's terms are too few for the processor to look ahead by itself.
  HWY_INLINE void prefetch_columns(Range columns, Range terms) const {
    constexpr int64_t kLineFloats = 16, kCachedFloats = 8192;
    if (product.right.column_stride != 1 || product.columns * product.depth <= kCachedFloats) return;
    for (int64_t c = columns.first; c < columns.first + columns.count; ++c) {
      for (int64_t k = 0; k < terms.count; k += kLineFloats)
        __builtin_prefetch(broadcast + column(c) + terms.first + k);
    }
  }

  void pack(int64_t vector, Range terms, float* to, int64_t stride) const {
    const Matrix<const float>& left = product.left;
    const float* from = left.data + line(vector) * left.row_stride + terms.first * left.column_stride;
    if (left.row_stride != 1)
      return to_lanes({std::min(kLanes, product.rows), terms.count, left.row_stride, stride}, from, to);
    for (int64_t k = 0; k < terms.count; ++k) store(read(from + k * left.column_stride), to + k * stride, 0);
  }

  [[nodiscard]] HWY_INLINE bool starts_from_zero(Range terms) const { return terms.first == 0 && !product.bias; }
  [[nodiscard]] HWY_INLINE Vector start(int64_t vector, int64_t c, Range terms) const {
    if (terms.first > 0) return read(product.out.data + c * product.out.column_stride + line(vector));
    return has_bias_by_column ? all(product.bias[c]) : read(product.bias + line(vector));
  }

  [[nodiscard]] HWY_INLINE bool has_epilogue(Range terms) const {
    return (product.rectify || product.gate) && terms.first + terms.count == product.depth;
  }
  [[nodiscard]] HWY_INLINE Vector epilogue(Vector sum, int64_t vector, int64_t c) const {
    if (product.rectify) sum = where_positive(sum, sum);
    if (product.gain) sum *= all((*product.gain)[0]);
    return product.gate ? where_positive(read(product.gate + c * product.out.column_stride + line(vector)), sum) : sum;
  }

  HWY_INLINE void finish(Vector sum, int64_t vector, int64_t c, Range /*terms*/) const {
    const int64_t place = c * product.out.column_stride + line(vector);
    kIsFull ? store(sum, product.out.data + place, 0) : store_first(sum, product.out.data + place, product.rows);
  }
};

void multiply(const Product& given) {
  Product product = given;
  const bool is_turned = given.out.row_stride != 1 || (given.out.column_stride == 1 && given.rows == 1);
  if (is_turned) {
    std::swap(product.rows, product.columns);
    std::swap(product.left, product.right);
    product.out = product.out.transposed();
  }
  if (product.rows >= kLanes) {
    multiply_panels(ProductWork<true>{.product = product, .has_bias_by_column = is_turned}, product.rows,
                    product.columns, product.depth);
  } else {
    multiply_panels(ProductWork<false>{.product = product, .has_bias_by_column = is_turned}, product.rows,
                    product.columns, product.depth);
  }
}

// The lines are the contraction's rows, which lie apart in `left` and in `out`.
struct ContractionWork {
  Contraction whole;
  const float* broadcast = whole.right;

  [[nodiscard]] HWY_INLINE int64_t lines_in(int64_t vector) const {
    return std::min(kLanes, whole.rows - vector * kLanes);
  }
  [[nodiscard]] HWY_INLINE int64_t column(int64_t c) const { return whole.columns[c].right; }
  [[nodiscard]] HWY_INLINE int64_t term(int64_t k) const { return whole.terms[k].right; }

  void prefetch_columns(Range /*columns*/, Range /*terms*/) const {}

  // A long run of consecutive terms is transposed in blocks.
  void pack(int64_t vector, Range terms, float* to, int64_t stride) const {
    const Offsets* const list = whole.terms.data() + terms.first;
    const float* const left = whole.left + vector * kLanes * whole.left_stride;
    if (whole.left_is_in_lanes) {
      for (int64_t k = 0; k < terms.count; ++k) store(load(left, list[k].other), to + k * stride, 0);
      return;
    }
    const int64_t lines = lines_in(vector);
    int64_t done = 0;
    for (int64_t end = 0; done < terms.count; done = end) {
      for (end = done + 1; end < terms.count && list[end].other == list[end - 1].other + 1;) ++end;
      if (end - done < 8) break;
      to_lanes({lines, end - done, whole.left_stride, stride}, left + list[done].other, to + done * stride);
    }
    for (int64_t k = done; lines < kLanes && k < terms.count; ++k) store(all(0), to + k * stride, 0);
    for (int64_t line = 0; line < lines; ++line) {
      const float* const row = left + line * whole.left_stride;
      HWY_UNROLL(4)
      for (int64_t k = done; k < terms.count; ++k) to[k * stride + line] = row[list[k].other];
    }
  }

  [[nodiscard]] HWY_INLINE bool has_epilogue(Range /*terms*/) const { return false; }
  [[nodiscard]] HWY_INLINE Vector epilogue(Vector sum, int64_t /*vector*/, int64_t /*c*/) const { return sum; }
  [[nodiscard]] HWY_INLINE bool starts_from_zero(Range terms) const {
    return !whole.bias || whole.adds || terms.first > 0;
  }
  [[nodiscard]] HWY_INLINE Vector start(int64_t vector, int64_t /*c*/, Range /*terms*/) const {
    return load_first(whole.bias + vector * kLanes, lines_in(vector));
  }

  HWY_INLINE void finish(Vector sum, int64_t vector, int64_t c, Range terms) const {
    HWY_ALIGN float sums[kLanes];
    store(sum, sums, 0);
    float* out = whole.out + vector * kLanes * whole.out_stride + whole.columns[c].other;
    const float* const end = sums + lines_in(vector);
    if (whole.adds || terms.first > 0) {
      for (const float* one = sums; one != end; ++one, out += whole.out_stride) *out += *one;
    } else {
      for (const float* one = sums; one != end; ++one, out += whole.out_stride) *out = *one;
    }
  }
};

void contract(const Contraction& whole) {
  multiply_panels(ContractionWork{whole}, whole.rows, std::ssize(whole.columns), std::ssize(whole.terms));
}

}  // namespace
}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

void single::to_lanes(const Interleaving& shape, const float* rows, float* vectors) {
  HFTA_WIDEST(to_lanes)(shape, rows, vectors);
}
void single::from_lanes(const Interleaving& shape, const float* vectors, float* rows) {
  HFTA_WIDEST(from_lanes)(shape, vectors, rows);
}
void single::multiply(const Product& product) { HFTA_WIDEST(multiply)(product); }
void single::contract(const Contraction& contraction) { HFTA_WIDEST(contract)(contraction); }

}  // namespace hfta::fused::cpu
#endif
