#include "host/core/cgroup.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

namespace mini_infer {
namespace {

// A folder that stands in for /proc/self, with the mounted groups beside its two files.
class Cgroup : public testing::Test {
 protected:
  void TearDown() override { std::filesystem::remove_all(root_); }

  void write(const std::string& name, const std::string& text) const {
    const std::filesystem::path path = root_ + "/" + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, std::ios::app) << text << '\n';
  }

  void mount(const std::string& group, const std::string& folder, const std::string& rest) const {
    write("mountinfo",
          "36 27 0:32 " + group + " " + root_ + "/" + folder + " rw shared:9 - " + rest);
  }

  const std::string root_ = testing::TempDir() + "cgroup_test_" + std::to_string(getpid());
};

TEST_F(Cgroup, HasNoLimitWithoutFilesOrWithMax) {
  EXPECT_EQ(cgroup_memory_bytes(root_), std::nullopt);

  write("cgroup", "0::/");
  mount("/", "v2", "cgroup2 cgroup2 rw");
  write("v2/memory.max", "max");
  write("v2/cpu.max", "max 100000");
  EXPECT_EQ(cgroup_memory_bytes(root_), std::nullopt);
  EXPECT_EQ(cgroup_cores(root_), std::nullopt);
}

TEST_F(Cgroup, ReadsAContainersOwnView) {
  write("cgroup", "0::/");
  mount("/", "v2", "cgroup2 cgroup2 rw");
  write("v2/memory.max", "5000000000");
  write("v2/cpu.max", "150000 100000");
  EXPECT_EQ(cgroup_memory_bytes(root_), 5'000'000'000);
  EXPECT_EQ(cgroup_cores(root_), 2);
}

TEST_F(Cgroup, TakesTheTightestOfNestedGroups) {
  write("cgroup", "0::/pods/pod:1/job");
  mount("/", "v2", "cgroup2 cgroup2 rw");
  write("v2/pods/memory.max", "3000");
  write("v2/pods/pod:1/memory.max", "1000");
  write("v2/pods/pod:1/job/memory.max", "max");
  write("v2/pods/cpu.max", "300000 100000");
  write("v2/pods/pod:1/job/cpu.max", "400000 50000");
  write("v2/pods/other/cpu.max", "1000 100000");
  EXPECT_EQ(cgroup_memory_bytes(root_), 1000);
  EXPECT_EQ(cgroup_cores(root_), 3);
}

TEST_F(Cgroup, ReadsVersion1WhereOnlyTheContainersGroupIsMounted) {
  write("cgroup", "5:cpuset:/\n4:memory:/docker/ab\n3:cpu,cpuacct:/docker/ab/worker\n0::/");
  mount("/", "unified", "cgroup2 cgroup2 rw");
  mount("/", "cpuset", "cgroup cgroup rw,cpuset");
  mount("/docker/ab", "memory", "cgroup cgroup rw,memory");
  mount("/docker/ab", "cpu", "cgroup cgroup rw,cpu,cpuacct");

  write("memory/memory.limit_in_bytes", "9223372036854771712");
  write("memory/memory.stat", "cache 5\nhierarchical_memory_limit 7000\nrss 3");
  write("cpu/cpu.cfs_quota_us", "50000");
  write("cpu/cpu.cfs_period_us", "100000");
  write("cpu/worker/cpu.cfs_quota_us", "-1");
  write("cpu/worker/cpu.cfs_period_us", "100000");
  EXPECT_EQ(cgroup_memory_bytes(root_), 7000);
  EXPECT_EQ(cgroup_cores(root_), 1);
}

}  // namespace
}  // namespace mini_infer
