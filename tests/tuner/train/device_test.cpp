#include "tuner/train/placement.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tuner/base/error.h"

namespace hfta::tuner {
namespace {

using testing::HasSubstr;

std::string device_or_error(const std::string& name, const Gpus& gpus) {
  try {
    return choose_device(name, gpus).str();
  } catch (const InputError& error) {
    return error.what();
  }
}

TEST(Device, AutoTakesAGpuWhenThereIsOne) {
  EXPECT_EQ(device_or_error("auto", {}), "cpu");
  EXPECT_EQ(device_or_error("auto", {.are_supported = true}), "cpu");
  const Gpus two = {.are_supported = true, .count = 2};
  EXPECT_EQ(device_or_error("auto", two), "cuda:0");
  EXPECT_EQ(device_or_error("cuda", two), "cuda:0");
  EXPECT_EQ(device_or_error("cuda:1", two), "cuda:1");
  EXPECT_EQ(device_or_error("cpu", two), "cpu");
}

TEST(Device, AnAbsentOneIsRefusedWithWhatIsMissing) {
  EXPECT_THAT(device_or_error("cuda", {}), HasSubstr("this build has no CUDA"));
  EXPECT_THAT(device_or_error("cuda", {.are_supported = true}), HasSubstr("no GPU was found"));
  EXPECT_THAT(device_or_error("cuda:256", {.are_supported = true, .count = 2}), HasSubstr("last GPU here is cuda:1"));
  EXPECT_THAT(device_or_error("tpu", {}), HasSubstr("install the package torch-tpu"));
  for (const char* name : {"gpu", "cuda:", "cuda:-1", "cuda:0x", ""}) {
    EXPECT_THAT(device_or_error(name, {.are_supported = true, .count = 2}), HasSubstr("is not a device")) << name;
  }
}

}  // namespace
}  // namespace hfta::tuner
