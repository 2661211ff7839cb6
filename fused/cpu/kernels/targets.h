#pragma once

// Include before Highway in a kernel file. We keep one instruction set per vector width, since the others add build
// time and no speed. Vectors of unknown size (SVE, RVV) cannot be held in arrays, so Arm uses NEON.
#include <hwy/detect_compiler_arch.h>

#if HWY_ARCH_X86
#define HWY_BASELINE_TARGETS HWY_SSSE3  // Highway 1.0 has no SSE2.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSSE3))
#elif HWY_ARCH_ARM_A64
#define HWY_DISABLED_TARGETS (~(HWY_NEON_WITHOUT_AES))
#else
#define HWY_COMPILE_ONLY_EMU128
#endif
