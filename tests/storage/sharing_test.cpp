// A database among other users, other programs and odd file systems.
#include <gmock/gmock.h>
#include <grp.h>
#include <gtest/gtest.h>
#include <sqlite3.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include "storage/writer.h"
#include "tests/refused_call.h"
#include "tests/storage/temporary_folder.h"

namespace hfta::storage {
namespace {

namespace fs = std::filesystem;

class Shared : public testing::Test {
 protected:
  static void add_trial(Writer& writer, int64_t number) {
    writer.transaction([&] { writer.add_trial({.number = number}); });
  }

  void store_trial(int64_t number) const {
    Database database(path, Database::Access::kCreate);
    Writer writer(database, sweep);
    add_trial(writer, number);
  }

  static size_t trials_in(const fs::path& file) { return Database(file).results(1).trials.size(); }
  static int mode_of(const fs::path& file) { return static_cast<int>(fs::status(file).permissions()) & 0777; }
  [[nodiscard]] bool has_log() const { return fs::exists(folder / "x.db-wal") || fs::exists(folder / "x.db-shm"); }

  // Whether `body` returns true in a process of its own.
  static bool holds_in_child(const std::function<bool()>& body) {
    const pid_t child = fork();
    if (child == 0) {
      try {
        _exit(body() ? 0 : 1);
      } catch (const std::exception& error) {
        std::fputs(error.what(), stderr);
        _exit(2);
      }
    }
    int status = -1;
    return waitpid(child, &status, 0) == child && status == 0;
  }

  static bool is_refused_with(const char* words, const std::function<void()>& body) {
    return testing::Value(body, testing::ThrowsMessage<Refusal>(testing::HasSubstr(words)));
  }

  const TemporaryFolder folder;
  const fs::path path = folder / "x.db";
  const Sweep sweep{.name = "a", .preprocessing = {"{}"}};
};

TEST_F(Shared, ADatabaseThatLeavesItsPathStopsItsWriterAndKeepsEveryCommit) {
  for (const bool is_deleted : {false, true}) {
    fs::remove_all(folder / "x.db.checkpoints");
    fs::path checkpoints;
    {
      Database database(path, Database::Access::kCreate);
      Writer writer(database, sweep);
      add_trial(writer, 0);
      checkpoints = database.checkpoint_folder(database.sweep("a"));
      is_deleted ? (void)fs::remove(path) : fs::rename(path, folder / "moved.db");
      EXPECT_THAT([&] { add_trial(writer, 1); }, testing::ThrowsMessage<Error>(testing::HasSubstr("/rescued-")));
    }
    EXPECT_EQ(trials_in(folder / "moved.db"), 1);
    fs::remove(checkpoints / "lock");
    EXPECT_EQ(trials_in(*fs::directory_iterator(checkpoints)), 1);
  }
}

TEST_F(Shared, ABackupThatIsPutInItsPlaceDoesNotGetItsLog) {
  store_trial(0);
  fs::copy_file(path, folder / "backup.db");
  {
    Database database(path, Database::Access::kWrite);
    Writer writer(database, sweep);
    add_trial(writer, 1);
    fs::rename(folder / "backup.db", path);
    EXPECT_THROW(add_trial(writer, 2), Error);
  }
  EXPECT_EQ(trials_in(path), 1);
}

TEST_F(Shared, CheckpointsBecomeAsPrivateAsTheDatabase) {
  const mode_t mask = umask(0);
  store_trial(0);
  const fs::path checkpoints = *fs::directory_iterator(folder / "x.db.checkpoints");
  std::ofstream(checkpoints / "weights") << 1;
  umask(mask);
  EXPECT_EQ(mode_of(checkpoints), 0755) << "only those who can write the database may give workers their jobs";
  fs::permissions(path, static_cast<fs::perms>(0640));
  store_trial(1);
  EXPECT_EQ(mode_of(checkpoints.parent_path()), 0750);
  EXPECT_EQ(mode_of(checkpoints), 0750);
  EXPECT_EQ(mode_of(checkpoints / "weights"), 0640);
}

TEST_F(Shared, WithNoFlockASweepStillHasOneWriter) {
  EXPECT_TRUE(holds_in_child([&] {
    refuse_system_call(SYS_flock, 524);
    store_trial(0);
    Database database(path, Database::Access::kWrite);
    const Writer writer(database, sweep);
    return is_refused_with("in another process", [&] { store_trial(1); });
  }));
}

TEST_F(Shared, WithNoLocksAtAllTheFileSystemIsNamed) {
  EXPECT_TRUE(holds_in_child([&] {
    refuse_system_call(SYS_flock, 524);
    refuse_system_call(SYS_fcntl, 524);
    return is_refused_with("file system cannot lock", [&] { store_trial(0); });
  }));
}

class TwoUsers : public Shared {
 protected:
  static constexpr uid_t kOwner = 60001;
  static constexpr uid_t kReader = 60002;

  void SetUp() override {
    if (geteuid() != 0) GTEST_SKIP() << "only root can act as two users";
    fs::permissions(folder.path(), fs::perms::all);
    ASSERT_TRUE(owner_stores(0));
  }

  static void become(uid_t user) {
    if (setgroups(0, nullptr) != 0 || setgid(user) != 0 || setuid(user) != 0) _exit(3);
    umask(022);
  }

  static bool holds_for(uid_t user, const std::function<bool()>& body) {
    return holds_in_child([&] { return become(user), body(); });
  }

  bool owner_stores(int64_t number) {
    return holds_for(kOwner, [&] { return store_trial(number), true; });
  }

  bool reader_sees(size_t trials) {
    return holds_for(kReader, [&] { return trials_in(path) == trials; });
  }

  bool reader_uses_a_shell() {
    return holds_for(kReader, [&] {
      sqlite3* shell = nullptr;
      sqlite3_open(path.c_str(), &shell);
      return sqlite3_exec(shell, "SELECT * FROM trials", nullptr, nullptr, nullptr) + sqlite3_close(shell) == SQLITE_OK;
    });
  }
};

TEST_F(TwoUsers, AReaderLeavesNothingAndCannotWrite) {
  EXPECT_TRUE(reader_sees(1));
  EXPECT_TRUE(holds_for(kReader, [&] { return is_refused_with("may not write", [&] { store_trial(1); }); }));
  EXPECT_FALSE(has_log());
  EXPECT_TRUE(owner_stores(1));
  EXPECT_TRUE(reader_sees(2));
}

TEST_F(TwoUsers, AReaderSeesWhatIsOnlyInTheLogWithOrWithoutItsIndex) {
  ASSERT_TRUE(holds_for(kOwner, [&] {
    Database database(path, Database::Access::kWrite);
    Writer writer(database, sweep);
    add_trial(writer, 1);
    _exit(0);  // As if killed.
    return false;
  }));
  EXPECT_TRUE(reader_sees(2));
  ASSERT_TRUE(fs::remove(folder / "x.db-shm"));
  EXPECT_TRUE(reader_sees(2));
  EXPECT_FALSE(fs::exists(folder / "x.db-shm"));
  EXPECT_TRUE(owner_stores(2));
}

TEST_F(TwoUsers, AReaderSeesEachCommitOfAWriterThatComesAndGoes) {
  const pid_t writer = fork();
  if (writer == 0) {
    become(kOwner);
    for (int64_t number = 1; number < 200; ++number) store_trial(number);
    _exit(0);
  }
  EXPECT_TRUE(holds_for(kReader, [&] {
    alarm(120);
    for (size_t seen = 0; seen < 200;) {
      if (const size_t now = trials_in(path); std::exchange(seen, now) > now) return false;
    }
    return true;
  }));
  int status = -1;
  waitpid(writer, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST_F(TwoUsers, WhatAnotherProgramsReadingLeftIsRemovedOrNamed) {
  ASSERT_TRUE(reader_uses_a_shell());
  ASSERT_TRUE(has_log());
  EXPECT_TRUE(holds_for(kOwner, [&] { return trials_in(path) == 1; }));
  EXPECT_TRUE(owner_stores(1));

  fs::permissions(folder.path(), fs::perms::sticky_bit, fs::perm_options::add);
  ASSERT_TRUE(reader_uses_a_shell());
  EXPECT_TRUE(holds_for(kOwner, [&] { return is_refused_with("Ask that user to remove", [&] { store_trial(2); }); }));
}

}  // namespace
}  // namespace hfta::storage
