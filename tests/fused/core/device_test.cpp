#include "fused/core/device.h"

#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/util/ScopeExit.h>
#include <gtest/gtest.h>

namespace hfta::fused {
namespace {

// `./dev check-cuda` runs this where it matters: in a build for CUDA, with no GPU.
TEST(CudaDevices, AreAsManyAfterTorchCompileHasStoodInForThem) {
  const int64_t before = count_devices(c10::kCUDA);
  auto& guard = c10::impl::device_guard_impl_registry[static_cast<size_t>(c10::kCUDA)];
  const auto restore = c10::make_scope_exit([slot = &guard, own = guard.load()] { *slot = own; });
  c10::impl::ensureCUDADeviceGuardSet();
  EXPECT_EQ(count_devices(c10::kCUDA), before);
}

}  // namespace
}  // namespace hfta::fused
