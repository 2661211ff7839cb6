// In a folder of its own, because Highway includes it once per instruction set.
#include "bench/throughput/cpu/peak.h"

#include "fused/cpu/kernels/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "bench/throughput/cpu/peak.cpp"
#include <hwy/foreach_target.h>
// The headers below must follow that one.
#include "fused/cpu/kernels/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace hfta::bench::HWY_NAMESPACE {

using namespace fused::cpu::HWY_NAMESPACE;

int64_t spin_multiply_adds() {
  // Enough independent sums to hide the latency of each, and few enough for 16 registers, or for 32.
  constexpr int kSums = HWY_ARCH_X86 && kLanes < 16 ? 12 : 24;
  constexpr int64_t kRounds = 20000;
  volatile float unknown = 0.5F;  // So that the compiler can neither work out the result nor drop it.
  const Vector half = all(unknown);
  Vector sums[kSums];
  HWY_UNROLL(24) for (Vector& sum : sums) sum = all(unknown);
  for (int64_t round = 0; round < kRounds; ++round) {
    HWY_UNROLL(24) for (Vector& sum : sums) sum = hn::MulAdd(sum, half, half);
  }
  HWY_UNROLL(24) for (const Vector& sum : sums) unknown = hn::GetLane(hn::SumOfLanes(kFloats, sum));
  return 2 * kRounds * kSums * kLanes;
}

}  // namespace hfta::bench::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace hfta::bench {

HWY_EXPORT(spin_multiply_adds);

int64_t spin_multiply_adds() { return HWY_DYNAMIC_DISPATCH(spin_multiply_adds)(); }

}  // namespace hfta::bench
#endif
