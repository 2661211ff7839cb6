#include <algorithm>
#include <cmath>
#include <vector>

#include "fused/cpu/kernels/single.h"
#include "fused/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/kernels/single_sums.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include <hwy/contrib/math/math-inl.h>

#include "fused/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {
namespace {

// A vector of a line, which past the line's end has `padding`.
HWY_INLINE Vector part_at(const float* line, int64_t i, int64_t count, float padding = 0) {
  if (i + kLanes <= count) return load(line + i, 0);
  return hn::IfThenElse(hn::FirstN(kFloats, count - i), load_first(line + i, count - i), all(padding));
}

HWY_INLINE void put_part(Vector value, float* line, int64_t i, int64_t count) {
  i + kLanes <= count ? store(value, line + i, 0) : store_first(value, line + i, count - i);
}

// The sum of term(i) over the vectors of a line. The terms past its end must be zero.
template <typename Term>
HWY_INLINE float sum_over(int64_t count, const Term& term) {
  return hn::GetLane(hn::SumOfLanes(
      kFloats, sum_of(hwy::DivCeil(count, kLanes), [&](int64_t i) HWY_ATTR { return term(i * kLanes); })));
}

HWY_INLINE Vector exponential(Vector x) { return keep_nan(x, hn::Exp(kFloats, x)); }

HWY_INLINE float largest_of(const float* x, int64_t count) {
  Vector top = part_at(x, 0, count, -INFINITY);
  for (int64_t i = kLanes; i < count; i += kLanes) top = hn::Max(top, part_at(x, i, count, -INFINITY));
  return hn::GetLane(hn::MaxOfLanes(kFloats, top));
}

// Writes exp(x - top) to `powers`, if that is not null, and gives their sum.
HWY_INLINE float sum_of_powers(const float* x, int64_t count, float top, float* powers) {
  return sum_over(count, [=](int64_t i) HWY_ATTR {
    const Vector power = exponential(part_at(x, i, count, -INFINITY) - all(top));
    if (powers) put_part(power, powers, i, count);
    return power;
  });
}

void softmax(Softmax kind, int64_t count, const float* x, float* y) {
  float top = largest_of(x, count);
  if (kind == Softmax::kAttention && top == -INFINITY) top = 0;
  const float sum = sum_of_powers(x, count, top, kind == Softmax::kLogarithm ? nullptr : y);
  const Vector change = all(kind == Softmax::kLogarithm ? std::log(sum) : sum <= 0 ? 0 : 1 / sum);
  for (int64_t i = 0; i < count; i += kLanes) {
    put_part(kind == Softmax::kLogarithm ? part_at(x, i, count) - all(top) - change : part_at(y, i, count) * change, y,
             i, count);
  }
}

void softmax_backward(Softmax kind, int64_t count, const float* y, const float* dy, float* dx) {
  const bool is_logarithm = kind == Softmax::kLogarithm;
  const Vector total = all(sum_over(count, [=](int64_t i) HWY_ATTR {
    return is_logarithm ? part_at(dy, i, count) : part_at(y, i, count) * part_at(dy, i, count);
  }));
  for (int64_t i = 0; i < count; i += kLanes) {
    const Vector value = part_at(y, i, count), slope = part_at(dy, i, count);
    put_part(is_logarithm ? hn::NegMulAdd(exponential(value), total, slope) : value * (slope - total), dx, i, count);
  }
}

void cross_entropy(const CrossEntropy& loss, const float* logits, float* mean, float* slopes) {
  const int64_t classes = loss.classes;
  const auto counted = static_cast<float>(loss.rows - std::count(loss.labels, loss.labels + loss.rows, loss.ignored));
  // The target puts `floor` on every class, and `peak` more on the label.
  const float floor = loss.smoothing[0] / static_cast<float>(classes), peak = 1 - loss.smoothing[0],
              share = 1 / counted;
  std::vector<float> powers(hwy::RoundUpTo(classes, kLanes));  // Whole vectors, since parts of one are slow to store.
  double sum = 0;
  for (int64_t row = 0; row < loss.rows; ++row) {
    const float* x = logits + row * classes;
    float* dx = slopes ? slopes + row * classes : nullptr;
    const int64_t label = loss.labels[row];
    if (label == loss.ignored) {
      if (dx) std::fill_n(dx, classes, 0.0F);
      continue;
    }
    const float top = largest_of(x, classes);
    const float total = sum_over(classes, [&](int64_t i) HWY_ATTR {
      const Vector power = exponential(part_at(x, i, classes, -INFINITY) - all(top));
      store(power, powers.data() + i, 0);
      return power;
    });
    sum += std::log(total) - peak * (x[label] - top);
    if (floor > 0)
      sum -= floor * sum_over(classes, [=](int64_t i) HWY_ATTR { return part_at(x, i, classes, top) - all(top); });
    if (!dx) continue;
    const float inverse = 1 / total;
    // A row's last vector may run into the rows after it, which are written later.
    for (int64_t i = 0; i < classes; i += kLanes) {
      put_part(hn::MulSub(load(powers.data() + i, 0), all(inverse), all(floor)) * all(share), dx, i,
               (loss.rows - row) * classes);
    }
    dx[label] = (powers[label] * inverse - (floor + peak)) * share;
  }
  *mean = static_cast<float>(sum / counted);
}

void sum_rows(const float* matrix, int64_t rows, int64_t columns, float* sums) {
  for (int64_t i = 0; i < columns; i += kLanes) {
    const int64_t first = std::max<int64_t>(0, std::min(i, columns - kLanes));
    put_part(sum_of(rows, [=](int64_t row) HWY_ATTR { return part_at(matrix + row * columns, first, columns); }), sums,
             first, columns);
  }
}

void add_channel_sums(const float* x, int64_t rows, int64_t channels, int64_t places, float* sums) {
  for (int64_t plane = 0; plane < rows * channels; ++plane, x += places) {
    sums[plane % channels] += sum_over(places, [=](int64_t i) HWY_ATTR { return part_at(x, i, places); });
  }
}

}  // namespace
}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {
namespace {

std::vector<float> line_of(const float* x, int64_t count, int64_t stride) {
  std::vector<float> line(count);
  for (int64_t i = 0; i < count; ++i) line[i] = x[i * stride];
  return line;
}

void put_line(const std::vector<float>& line, int64_t stride, float* y) {
  for (int64_t i = 0; i < std::ssize(line); ++i) y[i * stride] = line[i];
}

}  // namespace

void single::softmax(Softmax kind, int64_t count, int64_t stride, const float* x, float* y) {
  if (stride == 1) return HFTA_WIDEST(softmax)(kind, count, x, y);
  std::vector<float> line = line_of(x, count, stride);
  softmax(kind, count, 1, line.data(), line.data());
  put_line(line, stride, y);
}

void single::softmax_backward(Softmax kind, int64_t count, int64_t stride, const float* y, const float* dy, float* dx) {
  if (stride == 1) return HFTA_WIDEST(softmax_backward)(kind, count, y, dy, dx);
  std::vector<float> line = line_of(dy, count, stride);
  softmax_backward(kind, count, 1, line_of(y, count, stride).data(), line.data(), line.data());
  put_line(line, stride, dx);
}

void single::cross_entropy(const CrossEntropy& loss, const float* logits, float* mean, float* slopes) {
  HFTA_WIDEST(cross_entropy)(loss, logits, mean, slopes);
}
void single::sum_rows(const float* matrix, int64_t rows, int64_t columns, float* sums) {
  HFTA_WIDEST(sum_rows)(matrix, rows, columns, sums);
}
void single::add_channel_sums(const float* x, int64_t rows, int64_t channels, int64_t places, float* sums) {
  HFTA_WIDEST(add_channel_sums)(x, rows, channels, places, sums);
}

}  // namespace hfta::fused::cpu
#endif
