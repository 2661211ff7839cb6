#include "storage/access.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "storage/locks.h"
#include "storage/writer.h"
#include "tests/storage/temporary_folder.h"

namespace hfta::storage {
namespace {

using namespace std::chrono_literals;

TEST(Network, TheInnermostAndLatestMountDecides) {
  const auto is_shared = [](const char* path) {
    std::istringstream mounts(R"(21 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw
30 21 0:40 / /home rw shared:5 master:2 - autofs auto.home rw
31 30 0:41 / /home rw - nfs4 files:/home rw,vers=4.2
32 31 0:42 / /home/fast rw - tmpfs tmpfs rw
33 21 0:43 / /my\040scratch rw - lustre mgs@tcp:/scratch rw,localflock
34 21 0:44 / /remote rw - fuse.sshfs me@host: rw
35 21 8:17 / /stick rw - fuseblk /dev/sdb1 rw
)");
    return sharing_of(path, mounts).is_on_network;
  };
  for (const char* path : {"/home/x.db", "/home/faster/x.db", "/my scratch/x.db", "/remote/a/x.db"}) {
    EXPECT_TRUE(is_shared(path)) << path;
  }
  for (const char* path : {"/x.db", "/homes/x.db", "/home/fast/x.db", "/stick/x.db"})
    EXPECT_FALSE(is_shared(path)) << path;
}

TEST(Network, AMountsOptionsOrItsTypeTellWhetherItsLocksAreLocal) {
  const auto is_local = [](const std::string& mount) {
    std::istringstream mounts("21 1 8:1 / / rw - " + mount);
    return sharing_of("/x.db", mounts).has_local_locks;
  };
  for (const char* mount : {"nfs a:/ rw,nolock,local_lock=all", "lustre a rw,localflock", "fuse.sshfs a: rw"}) {
    EXPECT_TRUE(is_local(mount)) << mount;
  }
  for (const char* mount : {"nfs4 a:/ rw,local_lock=none", "lustre a rw,flock", "ext4 /dev/a rw"}) {
    EXPECT_FALSE(is_local(mount)) << mount;
  }
}

TEST(Network, ALeaseStaysLostOnceItsNextHolderHasLeft) {
  const TemporaryFolder folder;
  const auto asleep = Lease::try_take(folder / "lease", "one", 1h);
  ASSERT_NE(Lease::try_take(folder / "lease", "two", 5ms), nullptr);
  EXPECT_TRUE(asleep->is_lost());
}

TEST(Network, ALeaseIsRefusedWhileItIsRenewedAndTakenOnceItIsNot) {
  const TemporaryFolder folder;
  auto live = Lease::try_take(folder / "lease", "one", 5ms);
  EXPECT_EQ(Lease::try_take(folder / "lease", "two", 1s), nullptr);
  EXPECT_FALSE(live->is_lost());
  live.reset();

  auto asleep = Lease::try_take(folder / "lease", "two", 1h);  // It would wait for hours if the first were still there.
  const auto successor = Lease::try_take(folder / "lease", "three", 5ms);
  ASSERT_NE(successor, nullptr);
  EXPECT_TRUE(asleep->is_lost());
  asleep.reset();
  EXPECT_THAT(folder.read("lease"), testing::HasSubstr("three"));
}

class OnNetwork : public testing::Test {
 protected:
  ~OnNetwork() override { unsetenv("HFTA_NETWORK_FS"); }

  std::unique_ptr<Database> open(bool is_on_network) const {
    setenv("HFTA_NETWORK_FS", is_on_network ? "1" : "0", 1);
    return std::make_unique<Database>(folder / "x.db", Database::Access::kCreate);
  }

  const TemporaryFolder folder;
  const Sweep sweep{.name = "a", .preprocessing = {"{}"}};
};

TEST_F(OnNetwork, ADatabaseHasNoWriteAheadLogEvenIfItCameWithOne) {
  for (int64_t trials = 1; const bool is_on_network : {false, true, true, false}) {
    const auto database = open(is_on_network);
    Writer writer(*database, sweep);
    writer.transaction([&] { writer.add_trial({.number = trials - 1}); });
    EXPECT_EQ(std::filesystem::exists(folder / "x.db-shm"), !is_on_network);
    EXPECT_EQ(std::ssize(Database(folder / "x.db").results(writer.sweep_id()).trials), trials++);
  }
}

TEST_F(OnNetwork, WithLocalLocksNoOtherMachineOpensADatabaseThatIsBeingWritten) {
  const auto database = open(true);
  (void)Writer(*database, sweep);
  std::optional<Lease> other(std::in_place, database->checkpoint_folder(database->sweep("a")) / "lease", "node7", 5ms);
  EXPECT_EQ(Database(folder / "x.db").sweeps().size(), 1);
  setenv("HFTA_NETWORK_FS", "nolock", 1);
  EXPECT_THAT([&] { const Database reader(folder / "x.db"); },
              testing::ThrowsMessage<Refusal>(testing::HasSubstr("running on node7")));
  other.reset();
  EXPECT_EQ(Database(folder / "x.db").sweeps().size(), 1);
}

TEST_F(OnNetwork, OnlyOneMachineWritesASweepThoughItsLocksAreItsOwn) {
  const auto database = open(true);
  auto writer = std::make_unique<Writer>(*database, sweep);
  const Lease other(database->checkpoint_folder(database->sweep("a")) / "lease", "elsewhere", 5ms);
  EXPECT_THAT([&] { writer->transaction([] {}); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("taken this sweep over")));
  writer.reset();
  EXPECT_THAT([&] { const Writer again(*database, sweep); },
              testing::ThrowsMessage<Refusal>(testing::HasSubstr("running on another machine")));
}

}  // namespace
}  // namespace hfta::storage
