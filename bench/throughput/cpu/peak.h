#pragma once

#include <cstdint>

namespace hfta::bench {

// Does nothing but multiply-adds in registers, on the vectors that the lane kernels use, for under a millisecond.
// Returns the floating-point operations done.
int64_t spin_multiply_adds();

}  // namespace hfta::bench
