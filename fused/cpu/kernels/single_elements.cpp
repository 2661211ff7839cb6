#include <algorithm>
#include <cmath>

#include "fused/cpu/kernels/single.h"

namespace hfta::fused::cpu::single {
namespace {

// Calls kernel(simd, inputs, out, vectors) on the whole vectors of `count` floats, and then on copies of the rest.
// An input may be null, or be `out`.
template <size_t kInputs, typename Kernel>
void in_vectors(std::array<const float*, kInputs> inputs, float* out, int64_t count, const Kernel& kernel) {
  const Simd simd;
  const int64_t vectors = count / simd.lanes(), done = vectors * simd.lanes();
  kernel(simd, inputs, out, vectors);
  if (done == count) return;
  std::array<PerLane<float>, kInputs + 1> rests{};
  for (size_t i = 0; i < kInputs; ++i) {
    if (!inputs[i]) continue;
    std::copy(inputs[i] + done, inputs[i] + count, rests[i].begin());
    inputs[i] = rests[i].data();
  }
  kernel(simd, inputs, rests.back().data(), 1);
  std::copy_n(rests.back().begin(), count - done, out + done);
}

}  // namespace

void apply_activation(const Activation& activation, const float* x, const float* y, const float* dy, float* out,
                      int64_t count) {
  const Activation all{activation.kind, spread(activation.slope)};
  in_vectors<3>({x, y, dy}, out, count, [&](Simd simd, const auto& in, float* to, int64_t vectors) {
    dy ? activate_backward(simd, all, in[0], in[1], in[2], to, vectors) : activate(simd, all, in[0], to, vectors);
  });
}

void combine(const PerLane<float>& a, const float* x, const PerLane<float>& b, const float* z, float* y,
             int64_t count) {
  in_vectors<2>({x, z}, y, count, [&](Simd simd, const auto& in, float* to, int64_t vectors) {
    cpu::combine(simd, spread(a), in[0], spread(b), in[1], to, vectors);
  });
}

void add(const float* from, float* to, int64_t count) { combine({1}, from, {1}, to, to, count); }

void scale(const float* values, const float* factor, float* out, int64_t count) {
  combine({*factor}, values, {0}, nullptr, out, count);
}

void multiply_each(const float* x, const float* z, float* y, int64_t count) {
  in_vectors<2>({x, z}, y, count, [](Simd simd, const auto& in, float* to, int64_t vectors) {
    cpu::multiply_each(simd, in[0], in[1], to, vectors);
  });
}

void fill_masked(const float* x, const float* mask, bool where, const PerLane<float>& value, float* y, int64_t count) {
  in_vectors<2>({x, mask}, y, count, [&](Simd simd, const auto& in, float* to, int64_t vectors) {
    cpu::fill_masked(simd, in[0], in[1], where, spread(value), to, vectors);
  });
}

void drop(const Dropout& dropout, const float* x, float* y, int64_t count) {
  drop_one_trial(Simd(), dropout.key[0], dropout.rate[0], x, y, count);
}

void drop_and_rectify_backward(const Dropout& dropout, const float* y, const float* dy, float* dx, int64_t count) {
  const Dropout all{.rate = spread(dropout.rate)};
  in_vectors<2>({y, dy}, dx, count, [&](Simd simd, const auto& in, float* to, int64_t vectors) {
    cpu::drop_and_rectify_backward(simd, all, in[0], in[1], to, vectors);
  });
}

void broadcast(const float* numbers, float* y, int64_t count) { std::copy_n(numbers, count, y); }

void gather(std::span<const CopyRun> runs, const float* x, float* y) {
  for (const auto [to, from, step, count] : runs) {
    if (step == 1) std::copy_n(x + from, count, y + to);
    for (int64_t i = 0; step != 1 && i < count; ++i) y[to + i] = x[from + i * step];
  }
}

void gather_backward(std::span<const CopyRun> runs, const float* dy, float* dx) {
  for (const auto [to, from, step, count] : runs) {
    if (step == 0) {
      add_channel_sums(dy + to, 1, 1, count, dx + from);
    } else if (step == 1 && count >= kMostLanes) {
      add(dy + to, dx + from, count);
    } else {
      for (int64_t i = 0; i < count; ++i) dx[from + i * step] += dy[to + i];
    }
  }
}

void mean_distance(Distance distance, const float* predictions, const float* targets, int64_t count, float* mean,
                   float* slopes) {
  const float share = 1 / static_cast<float>(count);
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) {
    const float x = predictions[i], error = x - targets[i];
    float slope = 0;
    if (distance == Distance::kSquared) {
      sum += error * error;
      slope = 2 * error;
    } else if (distance == Distance::kLogistic) {
      const float small = std::exp(-std::abs(x));  // Cannot overflow.
      sum += (x <= 0 ? 0 : x) - x * targets[i] + std::log1p(small);
      slope = (x < 0 ? small : 1) / (1 + small) - targets[i];
    } else {
      sum += std::abs(error);
      slope = error == 0 ? 0 : std::copysign(1.0F, error);
    }
    if (slopes) slopes[i] = slope * share;
  }
  *mean = static_cast<float>(sum / static_cast<double>(count));
}

}  // namespace hfta::fused::cpu::single
