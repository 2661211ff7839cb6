#include <algorithm>
#include <array>
#include <memory>
#include <numeric>

#include "fused/cpu/kernels/in_lanes.h"

namespace hfta::fused::cpu::single {
namespace {

using enum InLanes::Use;

// A batch norm whose lanes are its channels.
struct ByChannel {
  ByChannel(const BatchNorm& whole, Range rows, InLanes::Use use)
      : each{whole.channels, 1},
        chunk{whole.channels, whole.places, rows.count},
        statistics({whole.channels, kStatisticsPerChannel}, whole.statistics, use),
        norm(whole) {
    norm.channels = each.groups();
    norm.statistics = statistics;
  }

  Shape each, chunk;
  InLanes statistics;
  BatchNorm norm;
};

// A layer or group norm whose lanes are its rows.
struct ByRow {
  ByRow(const LayerNorm& whole, InLanes::Use use)
      : all{whole.rows, whole.groups * whole.channels * whole.places},
        moments({whole.rows, 2 * whole.groups}, whole.moments, use),
        norm(whole) {
    const int64_t weights = whole.groups * whole.channels, floats = weights * Simd().lanes();
    room = std::make_unique_for_overwrite<float[]>(4 * floats);
    if (whole.weight) cpu::broadcast(Simd(), whole.weight, &room[0], weights);
    if (whole.bias) cpu::broadcast(Simd(), whole.bias, &room[floats], weights);
    norm.rows = all.groups();
    norm.eps = spread(whole.eps);
    norm.weight = whole.weight ? &room[0] : nullptr;
    norm.bias = whole.bias ? &room[floats] : nullptr;
    norm.weight_gradient = whole.weight_gradient ? &room[2 * floats] : nullptr;
    norm.bias_gradient = whole.bias_gradient ? &room[3 * floats] : nullptr;
    norm.moments = moments;
  }

  Shape all;
  InLanes moments;
  std::unique_ptr<float[]> room;
  LayerNorm norm;
};

void sum_lanes(const float* vectors, int64_t count, float* sums) {
  const int64_t lanes = Simd().lanes();
  for (int64_t i = 0; sums && i < count; ++i)
    sums[i] = std::accumulate(vectors + i * lanes, vectors + (i + 1) * lanes, 0.0F);
}

Shape inputs_of(const Windows& windows, int64_t planes) { return {planes, windows.inputs}; }
Shape outputs_of(const Windows& windows, int64_t planes) { return {planes, std::ssize(windows.ends)}; }

// Such a plane often has no others to fill the lanes, as in a penalty on a weight.
bool is_one_long_window(const Windows& windows) {
  return windows.partition && windows.ends.size() == 1 && windows.inputs >= 4096;
}

// In the same order for every instruction set.
double long_sum(const float* x, int64_t count) {
  constexpr int64_t kParts = 8;
  std::array<double, kParts> parts{};
  int64_t done = 0;
  for (; done + kParts <= count; done += kParts) {
    for (int64_t part = 0; part < kParts; ++part) parts[part] += x[done + part];
  }
  return std::accumulate(x + done, x + count, std::accumulate(parts.begin(), parts.end(), 0.0));
}

}  // namespace

void observe(const BatchNorm& norm, Range rows, const float* x) {
  if (!norm.from_batch) return;
  const ByChannel by(norm, rows, kInAndOut);
  cpu::observe(Simd(), by.norm, rows, InLanes(by.chunk, x));
}

void finalise(const BatchNorm& norm, const NormSettings& settings) {
  const ByChannel by(norm, {}, kInAndOut);
  cpu::finalise(Simd(), by.norm,
                {InLanes(by.each, settings.weight), InLanes(by.each, settings.bias),
                 InLanes(by.each, settings.running_mean), InLanes(by.each, settings.running_variance),
                 InLanes(by.each, norm.from_batch ? settings.next_mean : nullptr, kOut),
                 InLanes(by.each, norm.from_batch ? settings.next_variance : nullptr, kOut), spread(settings.momentum),
                 spread(settings.eps)});
}

void normalise(const BatchNorm& norm, Range rows, const float* x, float* y) {
  const ByChannel by(norm, rows, kIn);
  cpu::normalise(Simd(), by.norm, rows, InLanes(by.chunk, x), InLanes(by.chunk, y, kOut));
}

void observe_gradient(const BatchNorm& norm, Range rows, const float* x, const float* dy) {
  const ByChannel by(norm, rows, kInAndOut);
  cpu::observe_gradient(Simd(), by.norm, rows, InLanes(by.chunk, x), InLanes(by.chunk, dy));
}

void finalise_gradient(const BatchNorm& norm, float* weight_gradient, float* bias_gradient) {
  const ByChannel by(norm, {}, kInAndOut);
  cpu::finalise_gradient(Simd(), by.norm, InLanes(by.each, weight_gradient, kOut),
                         InLanes(by.each, bias_gradient, kOut));
}

void normalise_backward(const BatchNorm& norm, Range rows, const float* x, const float* dy, float* dx) {
  const ByChannel by(norm, rows, kIn);
  cpu::normalise_backward(Simd(), by.norm, rows, InLanes(by.chunk, x), InLanes(by.chunk, dy),
                          InLanes(by.chunk, dx, kOut));
}

void layer_norm(const LayerNorm& norm, const float* x, float* y) {
  const ByRow by(norm, kOut);
  cpu::layer_norm(Simd(), by.norm, InLanes(by.all, x), InLanes(by.all, y, kOut));
}

void layer_norm_backward(const LayerNorm& norm, const float* x, const float* dy, float* dx) {
  const ByRow by(norm, kIn);
  cpu::layer_norm_backward(Simd(), by.norm, InLanes(by.all, x), InLanes(by.all, dy), InLanes(by.all, dx, kOut));
  sum_lanes(by.norm.weight_gradient, norm.groups * norm.channels, norm.weight_gradient);
  sum_lanes(by.norm.bias_gradient, norm.groups * norm.channels, norm.bias_gradient);
}

void max_pool(const Windows& windows, int64_t planes, bool rectify, const float* x, float* y, float* winners) {
  const Shape in = inputs_of(windows, planes), out = outputs_of(windows, planes);
  cpu::max_pool(Simd(), windows, in.groups(), rectify, InLanes(in, x), InLanes(out, y, kOut),
                InLanes(out, winners, kOut));
}

void max_pool_backward(const Windows& windows, int64_t planes, const float* winners, const float* dy, float* dx) {
  const Shape in = inputs_of(windows, planes), out = outputs_of(windows, planes);
  cpu::max_pool_backward(Simd(), windows, in.groups(), InLanes(out, winners), InLanes(out, dy), InLanes(in, dx, kOut));
}

void share_among_largest(const Windows& windows, int64_t planes, const float* x, const float* y, const float* dy,
                         float* dx) {
  const Shape in = inputs_of(windows, planes), out = outputs_of(windows, planes);
  cpu::share_among_largest(Simd(), windows, in.groups(), InLanes(in, x), InLanes(out, y), InLanes(out, dy),
                           InLanes(in, dx, kOut));
}

void sum_pool(const Windows& windows, int64_t planes, const float* x, float* y) {
  if (is_one_long_window(windows)) {
    for (int64_t plane = 0; plane < planes; ++plane)
      y[plane] = static_cast<float>(long_sum(x + plane * windows.inputs, windows.inputs)) * windows.factors[0];
    return;
  }
  const Shape in = inputs_of(windows, planes);
  cpu::sum_pool(Simd(), windows, in.groups(), InLanes(in, x), InLanes(outputs_of(windows, planes), y, kOut));
}

void sum_pool_backward(const Windows& windows, int64_t planes, const float* dy, float* dx) {
  if (is_one_long_window(windows)) {
    for (int64_t plane = 0; plane < planes; ++plane)
      std::fill_n(dx + plane * windows.inputs, windows.inputs, dy[plane] * windows.factors[0]);
    return;
  }
  const Shape in = inputs_of(windows, planes);
  cpu::sum_pool_backward(Simd(), windows, in.groups(), InLanes(outputs_of(windows, planes), dy), InLanes(in, dx, kOut));
}

}  // namespace hfta::fused::cpu::single
