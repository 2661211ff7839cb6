#include "fused/cpu/kernels/norm.h"

#include "fused/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fused/cpu/kernels/batch_norm.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::fused::cpu::HWY_NAMESPACE {
namespace {

// A channel's statistics. Finalising turns the sums among them into what the comments say.
enum Statistic {
  kMean,
  kSquares,  // Of the distances from the mean. Then one over the deviation.
  kScale,    // The weight over the deviation.
  kShift,    // The bias.
  kSlopes,   // Of the result's gradient. Then what is taken from each.
  kMoments,  // Of that times the distance from the mean. Then what is taken per distance.
};

float* statistics_of(const BatchNorm& norm, int64_t channel) {
  return norm.statistics + channel * kStatisticsPerChannel * kLanes;
}

int64_t plane_at(const BatchNorm& norm, int64_t row, int64_t channel) {
  return (row * norm.channels + channel) * norm.places;
}

// One finalised channel. The backward pass finds the ReLU's zeros again, by the same arithmetic.
struct Channel {
  HWY_INLINE Channel(const BatchNorm& norm, int64_t channel)
      : mean(load(statistics_of(norm, channel), kMean)),
        scale(load(statistics_of(norm, channel), kScale)),
        shift(load(statistics_of(norm, channel), kShift)),
        rectify(norm.rectify) {}

  // `value`, but for zeros where the ReLU gives them.
  [[nodiscard]] HWY_INLINE Vector gated(Vector distance, Vector value) const {
    return rectify ? where_positive(hn::MulAdd(distance, scale, shift), value) : value;
  }

  Vector mean, scale, shift;
  bool rectify;
};

}  // namespace

// Each row's own mean and squares are merged with those of the rows before, as Chan, Golub and LeVeque do it.
void observe(const BatchNorm& norm, Range rows, const float* x) {
  if (!norm.from_batch) return;
  const int64_t places = norm.places;
  for (int64_t row = rows.first; row < rows.first + rows.count; ++row) {
    const float share = 1 / static_cast<float>(row + 1);
    for (int64_t channel = 0; channel < norm.channels; ++channel, x += places * kLanes) {
      Vector mean = sum_of(places, [=](int64_t i) HWY_ATTR { return load(x, i); }) / all(static_cast<float>(places));
      Vector squares = sum_of(places, [=](int64_t i) HWY_ATTR { return (load(x, i) - mean) * (load(x, i) - mean); });
      float* statistics = statistics_of(norm, channel);
      if (row > 0) {
        const Vector gap = mean - load(statistics, kMean);
        mean = hn::MulAdd(gap, all(share), load(statistics, kMean));
        squares += hn::MulAdd(gap * gap, all(share * static_cast<float>(row * places)), load(statistics, kSquares));
      }
      store(mean, statistics, kMean);
      store(squares, statistics, kSquares);
    }
  }
}

void finalise(const BatchNorm& norm, const NormSettings& settings) {
  const auto count = static_cast<float>(norm.rows * norm.places);
  const Vector momentum = load(settings.momentum);
  for (int64_t channel = 0; channel < norm.channels; ++channel) {
    float* statistics = statistics_of(norm, channel);
    const auto blend = [&](Vector fresh, const float* old, float* next) HWY_ATTR {
      if (next) store(hn::MulAdd(momentum, fresh, (all(1) - momentum) * load(old, channel)), next, channel);
    };
    if (norm.from_batch) {
      blend(load(statistics, kMean), settings.running_mean, settings.next_mean);
      blend(load(statistics, kSquares) / all(count - 1), settings.running_variance, settings.next_variance);
    } else {
      store(load(settings.running_mean, channel), statistics, kMean);
    }
    const Vector variance =
        norm.from_batch ? load(statistics, kSquares) / all(count) : load(settings.running_variance, channel);
    const Vector inverse = all(1) / hn::Sqrt(variance + load(settings.eps));
    store(inverse, statistics, kSquares);
    store(settings.weight ? inverse * load(settings.weight, channel) : inverse, statistics, kScale);
    store(settings.bias ? load(settings.bias, channel) : all(0), statistics, kShift);
  }
}

void normalise(const BatchNorm& norm, Range rows, const float* x, float* y) {
  for (int64_t row = 0; row < rows.count; ++row) {
    for (int64_t c = 0; c < norm.channels; ++c) {
      const Channel channel(norm, c);
      for (int64_t i = plane_at(norm, row, c), end = i + norm.places; i < end; ++i) {
        const Vector distance = load(x, i) - channel.mean;
        store(channel.gated(distance, hn::MulAdd(distance, channel.scale, channel.shift)), y, i);
      }
    }
  }
}

void observe_gradient(const BatchNorm& norm, Range rows, const float* x, const float* dy) {
  for (int64_t row = 0; row < rows.count; ++row) {
    for (int64_t c = 0; c < norm.channels; ++c) {
      const Channel channel(norm, c);
      Vector slopes = all(0), moments = all(0);
      for (int64_t i = plane_at(norm, row, c), end = i + norm.places; i < end; ++i) {
        const Vector distance = load(x, i) - channel.mean;
        const Vector slope = channel.gated(distance, load(dy, i));
        slopes += slope;
        moments = hn::MulAdd(slope, distance, moments);
      }
      float* statistics = statistics_of(norm, c);
      const bool is_first = rows.first + row == 0;
      store(is_first ? slopes : slopes + load(statistics, kSlopes), statistics, kSlopes);
      store(is_first ? moments : moments + load(statistics, kMoments), statistics, kMoments);
    }
  }
}

void finalise_gradient(const BatchNorm& norm, float* weight_gradient, float* bias_gradient) {
  const Vector share = all(1 / static_cast<float>(norm.rows * norm.places));
  for (int64_t channel = 0; channel < norm.channels; ++channel) {
    float* statistics = statistics_of(norm, channel);
    const Vector inverse = load(statistics, kSquares), slopes = load(statistics, kSlopes);
    const Vector moments = load(statistics, kMoments) * inverse;
    if (weight_gradient) store(moments, weight_gradient, channel);
    if (bias_gradient) store(slopes, bias_gradient, channel);
    store(norm.from_batch ? slopes * share : all(0), statistics, kSlopes);
    store(norm.from_batch ? moments * inverse * share : all(0), statistics, kMoments);
  }
}

void normalise_backward(const BatchNorm& norm, Range rows, const float* x, const float* dy, float* dx) {
  for (int64_t row = 0; row < rows.count; ++row) {
    for (int64_t c = 0; c < norm.channels; ++c) {
      const Channel channel(norm, c);
      const Vector slopes = load(statistics_of(norm, c), kSlopes), moments = load(statistics_of(norm, c), kMoments);
      for (int64_t i = plane_at(norm, row, c), end = i + norm.places; i < end; ++i) {
        const Vector distance = load(x, i) - channel.mean;
        store(hn::NegMulAdd(distance, moments, channel.gated(distance, load(dy, i)) - slopes) * channel.scale, dx, i);
      }
    }
  }
}

}  // namespace hfta::fused::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::fused::cpu {

void observe(Simd simd, const BatchNorm& norm, Range rows, const float* x) { HFTA_DISPATCH(observe)(norm, rows, x); }

void finalise(Simd simd, const BatchNorm& norm, const NormSettings& settings) {
  HFTA_DISPATCH(finalise)(norm, settings);
}

void normalise(Simd simd, const BatchNorm& norm, Range rows, const float* x, float* y) {
  HFTA_DISPATCH(normalise)(norm, rows, x, y);
}

void observe_gradient(Simd simd, const BatchNorm& norm, Range rows, const float* x, const float* dy) {
  HFTA_DISPATCH(observe_gradient)(norm, rows, x, dy);
}

void finalise_gradient(Simd simd, const BatchNorm& norm, float* weight_gradient, float* bias_gradient) {
  HFTA_DISPATCH(finalise_gradient)(norm, weight_gradient, bias_gradient);
}

void normalise_backward(Simd simd, const BatchNorm& norm, Range rows, const float* x, const float* dy, float* dx) {
  HFTA_DISPATCH(normalise_backward)(norm, rows, x, dy, dx);
}

}  // namespace hfta::fused::cpu
#endif
