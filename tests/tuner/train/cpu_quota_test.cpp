#include "tuner/train/options.h"

#include <gtest/gtest.h>

#include <map>

#include "tests/storage/temporary_folder.h"

namespace hfta::tuner {
namespace {

std::optional<int64_t> quota_with(const std::map<std::string, std::string>& files) {
  const storage::TemporaryFolder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root / name).parent_path());
    std::ofstream(root / name) << text << '\n';
  }
  return cpu_quota(root.path());
}

TEST(CpuQuota, IsTheLowestFromTheRootToTheProcessesGroupInVersion2) {
  std::map<std::string, std::string> files = {
      {"proc/self/cgroup", "0::/jobs/a:7/step"},
      {"proc/self/mountinfo", "35 30 0:30 / /sys/fs/cgroup rw shared:9 - cgroup2 none rw"},
      {"sys/fs/cgroup/jobs/a:7/step/cpu.max", "max 100000"},
      {"sys/fs/cgroup/jobs/8/cpu.max", "100000 100000"}};
  EXPECT_EQ(quota_with(files), std::nullopt);
  files["sys/fs/cgroup/jobs/cpu.max"] = "350000 100000";
  EXPECT_EQ(quota_with(files), 4);
  files["sys/fs/cgroup/jobs/a:7/step/cpu.max"] = "100000 50000";
  EXPECT_EQ(quota_with(files), 2);
}

TEST(CpuQuota, IsFoundInVersion1AlsoWhereAContainerSeesOnlyItsOwnGroup) {
  std::map<std::string, std::string> files = {
      {"proc/self/cgroup", "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc/inner\n0::/"},
      {"proc/self/mountinfo", "40 36 0:36 /docker/abc /sys/fs/cgroup/cpu ro - cgroup cgroup rw,cpu,cpuacct"},
      {"sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000"},
      {"sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000"},
      {"sys/fs/cgroup/cpu/inner/cpu.cfs_quota_us", "-1"},
      {"sys/fs/cgroup/cpu/inner/cpu.cfs_period_us", "100000"}};
  EXPECT_EQ(quota_with(files), 3);
  files["sys/fs/cgroup/cpu/inner/cpu.cfs_quota_us"] = "50000";
  EXPECT_EQ(quota_with(files), 1);
}

}  // namespace
}  // namespace hfta::tuner
