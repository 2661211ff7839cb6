#include "fused/core/allocator.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/ones.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <thread>

#include "fused/core/errors.h"
#include "fused/cuda/runtime/runtime.h"
#include "tests/fused/core/memory_limit.h"
#include "tests/storage/temporary_folder.h"

namespace hfta::tuner {
namespace {

at::Tensor untouched_mib(int64_t count) { return at::empty({count * kMiB}, at::kByte); }

TEST(Allocator, RefusesWhatWouldPassTheLimitEvenIfNoPageIsWrittenAndGoesOnAfterwards) {
  const MemoryLimit limit(100 * kMiB);
  const int64_t before = fused::host_tensor_bytes();
  at::Tensor first = untouched_mib(60);
  EXPECT_EQ(reinterpret_cast<uintptr_t>(first.data_ptr()) % 64, 0);
  EXPECT_THROW(untouched_mib(60), c10::OutOfMemoryError);
  EXPECT_THROW(untouched_mib(int64_t{1} << 42), c10::OutOfMemoryError);
  EXPECT_EQ(fused::host_tensor_bytes() - before, 60 * kMiB);
  first.reset();
  EXPECT_NO_THROW(untouched_mib(60));
  EXPECT_EQ(fused::host_tensor_bytes(), before);
}

TEST(Allocator, SmallTensorsAndOtherMemoryBothCount) {
  const MemoryLimit limit(100 * kMiB);
  const std::string other(50 * kMiB, 'x');
  std::vector<at::Tensor> tensors;
  EXPECT_THROW(while (tensors.size() < 20'000) tensors.push_back(at::ones({2500})), c10::OutOfMemoryError);
  EXPECT_NEAR(static_cast<double>(tensors.size()), 5000, 1000);
  EXPECT_LE(fused::resident_memory().total(), limit.bytes + limit.bytes / 50);
  EXPECT_EQ(other.find_first_not_of('x'), std::string::npos);  // So that no compiler leaves it out.
}

TEST(Allocator, BlocksThatWereFreedAreNotInUse) {
  const int64_t before = fused::host_memory_in_use();
  std::vector<std::string> blocks(2'000, std::string(100'000, 'x'));
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (i % 100 != 99) std::string().swap(blocks[i]);  // Those that stay keep the heap from shrinking.
  }
  EXPECT_LT(fused::host_memory_in_use() - before, 50 * kMiB);
}

TEST(Allocator, ACountHasItsOwnThreadsTensorsWhereverTheyAreFreed) {
  const MemoryLimit limit(100 * kMiB);
  const at::Tensor earlier = untouched_mib(1);
  const fused::HostTensorCount count;
  at::Tensor ours = untouched_mib(8);
  std::thread([&] { ours = untouched_mib(32); }).join();
  const at::Tensor later = untouched_mib(10);
  EXPECT_EQ(count.peak_bytes(), 10 * kMiB);
}

TEST(OutOfMemory, IsToldFromOtherErrors) {
  EXPECT_TRUE(fused::is_out_of_memory(std::bad_alloc()));
  for (const char* text : {"CUDA error: out of memory", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling"}) {
    EXPECT_TRUE(fused::is_out_of_memory(c10::Error(text))) << text;
  }
  EXPECT_FALSE(fused::is_out_of_memory(c10::Error("CUDA error: an illegal memory access was encountered")));
}

int64_t host_memory_with(const std::map<std::string, std::string>& files) {
  const storage::TemporaryFolder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  return fused::host_memory(root.path());
}

TEST(HostMemory, IsTheLowestLimitFromTheRootToTheProcessesGroupInVersion2) {
  std::map<std::string, std::string> files = {
      {"proc/self/cgroup", "0::/jobs/7/step"},
      {"proc/self/mountinfo",
       "30 1 8:1 / / rw - ext4 /dev/sda1 rw\n35 30 0:30 / /sys/fs/cgroup rw shared:9 - cgroup2 none rw"},
      {"sys/fs/cgroup/jobs/memory.max", "9000"},
      {"sys/fs/cgroup/jobs/7/memory.max", "5000"},
      {"sys/fs/cgroup/jobs/7/step/memory.max", "max"},
      {"sys/fs/cgroup/jobs/8/memory.max", "1000"}};
  EXPECT_EQ(host_memory_with(files), 5000);
  files["sys/fs/cgroup/jobs/7/step/memory.high"] = "4000";
  EXPECT_EQ(host_memory_with(files), 4000);
}

TEST(HostMemory, IsFoundInVersion1AlsoWhereAContainerSeesOnlyItsOwnGroup) {
  std::map<std::string, std::string> files = {
      {"proc/self/cgroup", "5:cpu,cpuacct:/other\n4:hugetlb,memory:/docker/abc/inner\n0::/"},
      {"proc/self/mountinfo", "40 36 0:36 /docker/abc /sys/fs/cgroup/memory ro - cgroup cgroup rw,hugetlb,memory"},
      {"sys/fs/cgroup/memory/memory.limit_in_bytes", "7000"},
      {"sys/fs/cgroup/memory/inner/memory.limit_in_bytes", "9223372036854771712"}};
  EXPECT_EQ(host_memory_with(files), 7000);
  files["sys/fs/cgroup/memory/inner/memory.limit_in_bytes"] = "6000";
  EXPECT_EQ(host_memory_with(files), 6000);
}

TEST(HostMemory, WithNoGroupIsTheMachines) {
  int64_t kib = 0;
  std::string name;
  std::ifstream("/proc/meminfo") >> name >> kib;
  EXPECT_NEAR(static_cast<double>(host_memory_with({})), 1024.0 * kib, 10.0 * kib);
}

TEST(Nvml, SaysNothingOfAGpuThatIsNotThere) { EXPECT_EQ(fused::cuda::utilisation("FFFF:FF:1F.0"), std::nullopt); }

}  // namespace
}  // namespace hfta::tuner
