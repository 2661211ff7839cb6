#pragma once

#include "fused/cpu/kernels/vector.h"

namespace hfta::fused::cpu {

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
