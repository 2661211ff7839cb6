#include "fused/cpu/kernels/pool.h"

#include <algorithm>
#include <span>

#include "fused/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/kernels/pool.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {
namespace {

using Window = std::span<const int32_t>;

// Calls visit(start of the plane in x, index in y, window, its number) for each output, after clearing the plane of
// `sums` if there is one.
template <typename Visit>
HWY_INLINE void for_each_window(const Windows& windows, int64_t planes, float* sums, const Visit& visit) {
  const int32_t* places = windows.places.data();
  const std::span<const int32_t> ends = windows.ends;
  const int64_t inputs = windows.inputs;
  for (int64_t start = 0, output = 0; start < planes * inputs; start += inputs) {
    if (sums) std::fill_n(sums + start * kLanes, inputs * kLanes, 0.0F);
    int32_t begin = 0;
    for (size_t window = 0; window < ends.size(); ++window) {
      const int32_t end = ends[window];
      visit(start, output++, Window(places + begin, places + end), window);
      begin = end;
    }
  }
}

HWY_INLINE void put(Vector value, bool adds, float* vectors, int64_t index) {
  store(adds ? value + load(vectors, index) : value, vectors, index);
}

}  // namespace

// A winner is its number within the window, or -1 if the ReLU stops the gradient.
void max_pool(const Windows& windows, int64_t planes, bool rectify, const float* x, float* y, float* winners) {
  for_each_window(windows, planes, nullptr, [=](int64_t start, int64_t output, Window window, size_t) HWY_ATTR {
    Vector best = load(x, start + window[0]), winner = all(0), number = all(0);
    for (const int32_t place : window.subspan(1)) {
      const Vector value = load(x, start + place);
      const auto wins = hn::Or(hn::Gt(value, best), hn::IsNaN(value));
      number += all(1);
      best = hn::IfThenElse(wins, value, best);
      winner = hn::IfThenElse(wins, number, winner);
    }
    if (rectify) {
      winner = hn::IfThenElse(hn::Le(best, all(0)), all(-1), winner);
      best = where_positive(best, best);
    }
    store(best, y, output);
    if (winners) store(winner, winners, output);
  });
}

void max_pool_backward(const Windows& windows, int64_t planes, const float* winners, const float* dy, float* dx) {
  const bool adds = !windows.partition;
  for_each_window(windows, planes, adds ? dx : nullptr,
                  [=](int64_t start, int64_t output, Window window, size_t) HWY_ATTR {
                    const Vector winner = load(winners, output), slope = load(dy, output);
                    Vector number = all(0);
                    for (const int32_t place : window) {
                      put(hn::IfThenElseZero(hn::Eq(winner, number), slope), adds, dx, start + place);
                      number += all(1);
                    }
                  });
}

void share_among_largest(const Windows& windows, int64_t planes, const float* x, const float* y, const float* dy,
                         float* dx) {
  for_each_window(windows, planes, nullptr, [=](int64_t start, int64_t output, Window window, size_t) HWY_ATTR {
    const Vector best = load(y, output);
    const auto is_best = [=](int64_t i)
                             HWY_ATTR { return hn::IfThenElseZero(hn::Eq(load(x, start + window[i]), best), all(1)); };
    const Vector share = load(dy, output) / sum_of(std::ssize(window), is_best);
    for (int64_t i = 0; i < std::ssize(window); ++i) store(is_best(i) * share, dx, start + window[i]);
  });
}

void sum_pool(const Windows& windows, int64_t planes, const float* x, float* y) {
  constexpr int64_t kRun = 1024;  // Sums of short runs, so that rounding grows slowly with the window.
  const float* factors = windows.factors.data();
  for_each_window(windows, planes, nullptr, [=](int64_t start, int64_t output, Window window, size_t number) HWY_ATTR {
    Vector sum = all(0);
    for (int64_t first = 0; first < std::ssize(window); first += kRun) {
      sum += sum_of(std::min(kRun, std::ssize(window) - first),
                    [=](int64_t i) HWY_ATTR { return load(x, start + window[first + i]); });
    }
    store(sum * all(factors[number]), y, output);
  });
}

void sum_pool_backward(const Windows& windows, int64_t planes, const float* dy, float* dx) {
  const bool adds = !windows.partition;
  const float* factors = windows.factors.data();
  for_each_window(windows, planes, adds ? dx : nullptr,
                  [=](int64_t start, int64_t output, Window window, size_t number) HWY_ATTR {
                    const Vector slope = load(dy, output) * all(factors[number]);
                    for (const int32_t place : window) put(slope, adds, dx, start + place);
                  });
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

void max_pool(Simd simd, const Windows& windows, int64_t planes, bool rectify, const float* x, float* y,
              float* winners) {
  HFTA_DISPATCH(max_pool)(windows, planes, rectify, x, y, winners);
}

void max_pool_backward(Simd simd, const Windows& windows, int64_t planes, const float* winners, const float* dy,
                       float* dx) {
  HFTA_DISPATCH(max_pool_backward)(windows, planes, winners, dy, dx);
}

void share_among_largest(Simd simd, const Windows& windows, int64_t planes, const float* x, const float* y,
                         const float* dy, float* dx) {
  HFTA_DISPATCH(share_among_largest)(windows, planes, x, y, dy, dx);
}

void sum_pool(Simd simd, const Windows& windows, int64_t planes, const float* x, float* y) {
  HFTA_DISPATCH(sum_pool)(windows, planes, x, y);
}

void sum_pool_backward(Simd simd, const Windows& windows, int64_t planes, const float* dy, float* dx) {
  HFTA_DISPATCH(sum_pool_backward)(windows, planes, dy, dx);
}

}  // namespace hfta::fused::cpu
#endif
