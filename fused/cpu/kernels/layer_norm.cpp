#include "fused/cpu/kernels/norm.h"

#include <algorithm>

#include "fused/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/kernels/layer_norm.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {
namespace {

// Calls visit(i, channel) for each element of one group.
template <typename Visit>
HWY_INLINE void for_each_element(const LayerNorm& norm, int64_t group, const Visit& visit) {
  const int64_t first = group % norm.groups * norm.channels, channels = norm.channels, places = norm.places;
  if (places == 1) {
    for (int64_t i = 0; i < channels; ++i) visit(i, first + i);
    return;
  }
  for (int64_t channel = 0; channel < channels; ++channel) {
    for (int64_t i = channel * places; i < (channel + 1) * places; ++i) visit(i, first + channel);
  }
}

HWY_INLINE Vector weighted(Vector value, const float* weight, int64_t channel) {
  return weight ? value * load(weight, channel) : value;
}

}  // namespace

void layer_norm(const LayerNorm& norm, const float* x, float* y) {
  const int64_t count = norm.channels * norm.places;
  const Vector terms = all(static_cast<float>(count));
  const float *weight = norm.weight, *bias = norm.bias;
  for (int64_t group = 0; group < norm.rows * norm.groups; ++group, x += count * kLanes, y += count * kLanes) {
    const Vector mean = sum_of(count, [=](int64_t i) HWY_ATTR { return load(x, i); }) / terms;
    const Vector squares = sum_of(count, [=](int64_t i) HWY_ATTR { return (load(x, i) - mean) * (load(x, i) - mean); });
    const Vector inverse = all(1) / hn::Sqrt(squares / terms + load(norm.eps));
    store(mean, norm.moments, 2 * group);
    store(inverse, norm.moments, 2 * group + 1);
    for_each_element(norm, group, [=](int64_t i, int64_t channel) HWY_ATTR {
      const Vector scaled = weighted((load(x, i) - mean) * inverse, weight, channel);
      store(bias ? scaled + load(bias, channel) : scaled, y, i);
    });
  }
}

void layer_norm_backward(const LayerNorm& norm, const float* x, const float* dy, float* dx) {
  const int64_t count = norm.channels * norm.places;
  const Vector share = all(1 / static_cast<float>(count));
  const float* weight = norm.weight;
  float *weight_gradient = norm.weight_gradient, *bias_gradient = norm.bias_gradient;
  for (float* gradient : {weight_gradient, bias_gradient}) {
    if (gradient) std::fill_n(gradient, norm.groups * norm.channels * kLanes, 0.0F);
  }
  for (int64_t group = 0; group < norm.rows * norm.groups; ++group, x += count * kLanes, dy += count * kLanes) {
    const Vector mean = load(norm.moments, 2 * group), inverse = load(norm.moments, 2 * group + 1);
    Vector slopes = all(0), moments = all(0);
    for_each_element(norm, group, [&](int64_t i, int64_t channel) HWY_ATTR {
      const Vector standard = (load(x, i) - mean) * inverse, given = load(dy, i);
      const Vector slope = weighted(given, weight, channel);
      slopes += slope;
      moments = hn::MulAdd(slope, standard, moments);
      if (weight_gradient) store(hn::MulAdd(given, standard, load(weight_gradient, channel)), weight_gradient, channel);
      if (bias_gradient) store(given + load(bias_gradient, channel), bias_gradient, channel);
    });
    if (!dx) continue;
    const Vector offset = slopes * share, per_distance = moments * share * inverse;
    for_each_element(norm, group, [=](int64_t i, int64_t channel) HWY_ATTR {
      const Vector slope = weighted(load(dy, i), weight, channel) - offset;
      store(hn::NegMulAdd(load(x, i) - mean, per_distance, slope) * inverse, dx, group * count + i);
    });
  }
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

void layer_norm(Simd simd, const LayerNorm& norm, const float* x, float* y) { HFTA_DISPATCH(layer_norm)(norm, x, y); }

void layer_norm_backward(Simd simd, const LayerNorm& norm, const float* x, const float* dy, float* dx) {
  HFTA_DISPATCH(layer_norm_backward)(norm, x, dy, dx);
}

}  // namespace hfta::fused::cpu
#endif
