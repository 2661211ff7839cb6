#include "tuner/train/placement.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "fused/registry.h"
#include "tests/tuner/train/small_sweep.h"
#include "tuner/base/error.h"
#include "tuner/coordinate/planner.h"

namespace hfta::tuner {
namespace {

using testing::HasSubstr;

// On a machine with three GPUs.
std::string workers_or_error(const RunOptions& options, const SlurmSettings& slurm = {}, int64_t gpus = 3) {
  try {
    const Placement placement = place_workers(options, slurm, {.are_supported = true, .count = gpus});
    std::string text = fmt::format("{}:", placement.count());
    for (const c10::Device device : placement.devices) text += " " + device.str();
    return text;
  } catch (const InputError& error) {
    return error.what();
  }
}

TEST(Placement, EachDeviceOrCoreGetsAWorker) {
  for (const char* one : {"auto", "cpu", "cuda", "cuda:2"}) EXPECT_EQ(workers_or_error({.device = one}), "0:");
  EXPECT_EQ(workers_or_error({.device = "all"}), "3: cuda:0 cuda:1 cuda:2");
  EXPECT_EQ(workers_or_error({.device = "cuda:2,cuda:0"}), "2: cuda:2 cuda:0");
  EXPECT_EQ(workers_or_error({.device = "cuda:0, cuda:1"}), "2: cuda:0 cuda:1");
  EXPECT_EQ(workers_or_error({.workers = 2}), "2: cpu cpu");
  EXPECT_EQ(workers_or_error({.executor = "slurm"}), "4: cpu");
  EXPECT_EQ(workers_or_error({.executor = "slurm"}, {.cpus = 2, .max_jobs = 3}), "6: cpu cpu");
  EXPECT_EQ(workers_or_error({.executor = "slurm"}, {.gpus = 2, .cpus = 8}, 0), "8: cuda:0 cuda:1");
}

TEST(Placement, FlagsThatDisagreeOrNameNoDeviceAreRefused) {
  EXPECT_THAT(workers_or_error({.device = "all"}, {}, 0), HasSubstr("device=all: no GPU was found"));
  EXPECT_THAT(workers_or_error({.device = "cuda:0,cuda:3"}), HasSubstr("the last GPU here is cuda:2"));
  EXPECT_THAT(workers_or_error({.device = "cuda:1,cuda:01"}), HasSubstr("is repeated"));
  for (const char* list : {"0,1", "cuda:0,1", "cpu,cpu", "cuda:0,", ",cuda:0"}) {
    EXPECT_THAT(workers_or_error({.device = list}), HasSubstr("is not a GPU")) << list;
  }
  EXPECT_THAT(workers_or_error({.device = "all", .workers = 2}), HasSubstr("`workers` is for the CPU"));
  EXPECT_THAT(workers_or_error({.workers = 2, .executor = "slurm"}), HasSubstr("slurm.max_jobs"));
  EXPECT_THAT(workers_or_error({.device = "cuda", .executor = "slurm"}), HasSubstr("slurm.gpus"));
  EXPECT_THAT(workers_or_error({.device = "cpu", .executor = "slurm"}, {.gpus = 1}), HasSubstr("slurm.gpus"));
}

TEST(Placement, AMachineWithNoGpuPlansAnArrayForEachOfItsWorkersGpus) {
  const Placement workers = place_workers({.device = "all"}, {}, {.are_supported = true, .count = 3});
  SmallSweep small("", {}, {.adapts_widths = true, .workers = workers});
  const search::Params params;
  std::vector<Candidate> candidates;
  for (int64_t number = 0; number < 120; ++number) candidates.push_back({{number, 0, 4}, &params});
  const auto arrays = plan_arrays(small.problem, candidates, fused::WidthController(Machine::kNoLimit));
  ASSERT_EQ(arrays.size(), 3);
  for (const PlannedArray& array : arrays) {
    EXPECT_EQ(array.members.size(), 40);
    EXPECT_EQ(array.plan.backend, fused::has_own_driver(c10::kCUDA) ? "cuda" : "aten");
  }
}

}  // namespace
}  // namespace hfta::tuner
