#pragma once

#include <span>

#include "fused/cpu/kernels/vector.h"

// Arithmetic and copies. In arithmetic, the result may be in the place of an input.
namespace hfta::fused::cpu {

// y = a x + b z, or a x + b if z is null.
void combine(Simd simd, const PerLane<float>& a, const float* x, const PerLane<float>& b, const float* z, float* y,
             int64_t count);

// y = x z
void multiply_each(Simd simd, const float* x, const float* z, float* y, int64_t count);

// y is `value` where whether `mask` is non-zero equals `where`, and x elsewhere.
void fill_masked(Simd simd, const float* x, const float* mask, bool where, const PerLane<float>& value, float* y,
                 int64_t count);

// Puts each of `count` single floats in every lane of a vector.
void broadcast(Simd simd, const float* numbers, float* y, int64_t count);

// y[to + i] comes from x[from + i * step], for i below `count`.
struct CopyRun {
  int32_t to = 0;
  int32_t from = 0;
  int32_t step = 1;
  int32_t count = 0;
};

void gather(Simd simd, std::span<const CopyRun> runs, const float* x, float* y);
// Adds to dx.
void gather_backward(Simd simd, std::span<const CopyRun> runs, const float* dy, float* dx);

// Adds each channel's sum over [rows, channels, places] to `sums`.
void add_channel_sums(Simd simd, const float* x, int64_t rows, int64_t channels, int64_t places, float* sums);

struct Activation {
  enum class Kind { kRelu, kLeakyRelu, kElu, kGelu, kSilu, kTanh, kSigmoid, kRelu6, kHardSigmoid, kHardSwish };

  Kind kind = Kind::kRelu;
  PerLane<float> slope{};  // Leaky ReLU's negative slope, or ELU's alpha.
};

// y = f(x). A NaN stays a NaN.
void activate(Simd simd, const Activation& activation, const float* x, float* y, int64_t count);

// dx = dy * f'(x), given y = f(x). dx may be dy. For ReLU, y will do as x.
void activate_backward(Simd simd, const Activation& activation, const float* x, const float* y, const float* dy,
                       float* dx, int64_t count);

}  // namespace hfta::fused::cpu
