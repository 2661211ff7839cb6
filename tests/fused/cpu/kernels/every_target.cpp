#include "tests/fused/cpu/kernels/every_target.h"

#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <new>
#include <vector>

namespace hfta::fused::cpu::test {

namespace {

bool is_single = false;

}  // namespace

Simd simd() { return is_single ? Simd::single() : Simd(); }

Floats::Floats(int64_t count) : data_(nullptr, std::free), size_(count) {
  void* memory = nullptr;  // Not aligned_alloc, which takes only whole vectors.
  if (posix_memalign(&memory, Simd().lanes() * sizeof(float), count * sizeof(float)) != 0) throw std::bad_alloc();
  data_.reset(static_cast<float*>(memory));
  std::fill_n(data(), count, NAN);
}

void EveryTarget::SetUp() {
  if ((hwy::SupportedTargets() & GetParam().instruction_set) == 0)
    GTEST_SKIP() << "This machine has no " << hwy::TargetName(GetParam().instruction_set);
  hwy::SetSupportedTargetsForTest(GetParam().instruction_set);
  is_single = GetParam().is_single;
}

void EveryTarget::TearDown() {
  hwy::SetSupportedTargetsForTest(0);
  is_single = false;
}

void EveryTarget::for_rounds(int count, const std::function<void()>& body) {
  for (int round = 0; round < count && !HasFailure(); ++round) {
    SCOPED_TRACE(testing::Message() << "round " << round);
    body();
  }
}

int64_t EveryTarget::between(int64_t least, int64_t most) {
  return least + static_cast<int64_t>(random_()) % (most - least + 1);
}

Floats EveryTarget::random_floats(int64_t count, double low, double high) {
  Floats floats(count);
  std::generate_n(floats.data(), count,
                  [&] { return static_cast<float>(std::lerp(low, high, static_cast<double>(random_()) * 0x1p-32)); });
  return floats;
}

PerLane<float> EveryTarget::per_lane(double low, double high) {
  PerLane<float> values;
  std::copy_n(random_floats(kMostLanes, low, high).data(), kMostLanes, values.begin());
  return values;
}

// Those of fused/cpu/kernels/targets.h.
#if HWY_ARCH_X86
const std::vector<int64_t> kTargets = {HWY_SSSE3, HWY_AVX2, HWY_AVX3};
#elif HWY_ARCH_ARM_A64
const std::vector<int64_t> kTargets = {HWY_NEON_WITHOUT_AES};
#else
const std::vector<int64_t> kTargets = {HWY_EMU128};
#endif
INSTANTIATE_TEST_SUITE_P(, EveryTarget,
                         testing::ConvertGenerator(testing::Combine(testing::ValuesIn(kTargets), testing::Bool()),
                                                   [](const std::tuple<int64_t, bool>& both) {
                                                     return std::make_from_tuple<KernelTarget>(both);
                                                   }),
                         [](const auto& test) {
                           return hwy::TargetName(test.param.instruction_set) +
                                  std::string(test.param.is_single ? "Single" : "");
                         });

}  // namespace hfta::fused::cpu::test
