#include "storage/database.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sqlite3.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>
#include <limits>

#include "storage/connection.h"
#include "storage/schema.h"
#include "storage/scores.h"
#include "storage/writer.h"
#include "tests/storage/temporary_folder.h"

namespace hfta::storage {
namespace {

namespace fs = std::filesystem;
using Access = Database::Access;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

Sweep sweep_named(const std::string& name) {
  return {.name = name, .objective = {.metric = "val_loss"}, .metrics = {"val_loss"}, .preprocessing = {"{}"}};
}

// A connection as another program would have it.
using ForeignConnection = std::unique_ptr<sqlite3, decltype(&sqlite3_close)>;

ForeignConnection run_sql(const fs::path& path, const char* sql) {
  sqlite3* handle = nullptr;
  EXPECT_EQ(sqlite3_open(path.c_str(), &handle), SQLITE_OK);
  EXPECT_EQ(sqlite3_exec(handle, sql, nullptr, nullptr, nullptr), SQLITE_OK) << sqlite3_errmsg(handle);
  return {handle, sqlite3_close};
}

void expect_refused_untouched(const TemporaryFolder& folder, const testing::Matcher<std::string>& message) {
  const std::string before = folder.read("x.db");
  for (const Access access : {Access::kRead, Access::kWrite, Access::kCreate}) {
    EXPECT_THAT([&] { const Database database(folder / "x.db", access); }, ThrowsMessage<Refusal>(message));
  }
  EXPECT_TRUE(folder.read("x.db") == before) << "the file was changed";
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(ForeignDatabase, ANewerSchemaIsRefusedWithBothVersions) {
  const TemporaryFolder folder;
  (void)Database(folder / "x.db", Access::kCreate);
  run_sql(folder / "x.db", "PRAGMA user_version = 77");
  expect_refused_untouched(folder, AllOf(HasSubstr("schema version 77"), HasSubstr("versions up to 4")));
}

TEST(ForeignDatabase, ANewerSchemaIsSeenWhileItIsOnlyInTheLog) {
  const TemporaryFolder folder;
  (void)Database(folder / "x.db", Access::kCreate);
  const ForeignConnection newer = run_sql(folder / "x.db", "PRAGMA user_version = 78");
  EXPECT_THAT([&] { const Database database(folder / "x.db"); }, ThrowsMessage<Refusal>(HasSubstr("version 78")));
}

TEST(ForeignDatabase, ASchemaFromBeforeTheFirstReleaseIsRefused) {
  for (const std::string version : {"1", "2"}) {
    const TemporaryFolder folder;
    (void)Database(folder / "x.db", Access::kCreate);
    run_sql(folder / "x.db", ("PRAGMA user_version = " + version).c_str());
    expect_refused_untouched(folder, HasSubstr("schema version " + version + ", from before the first release"));
  }
}

TEST(Migrations, ThoseThatAFileLacksRunInOrderAndAllOrNoneTakeEffect) {
  const TemporaryFolder folder;
  Connection connection(folder / "x.db", Connection::Mode::kCreate);
  const auto number = [&](const char* sql) {
    Query row = connection.query(sql);
    return row.next() ? row.integer(0) : -1;
  };
  Migrations scripts = {"CREATE TABLE t (x); INSERT INTO t VALUES (1)"};
  upgrade_schema(connection, scripts);
  scripts.insert(scripts.end(), {"UPDATE t SET x = x + 1", "UPDATE t SET no_such_column = 0"});
  EXPECT_THROW(upgrade_schema(connection, scripts), Error);
  EXPECT_EQ(number("PRAGMA user_version"), 4);
  EXPECT_EQ(number("SELECT x FROM t"), 1);
  scripts.back() = "UPDATE t SET x = x * 10";
  upgrade_schema(connection, scripts);
  EXPECT_EQ(number("PRAGMA user_version"), 6);
  EXPECT_EQ(number("SELECT x FROM t"), 20);
}

TEST(ForeignDatabase, AnotherProgramsFileIsLeftAlone) {
  for (const char* sql : {"CREATE TABLE sweeps (x); PRAGMA user_version = 1", "PRAGMA journal_mode = WAL"}) {
    const TemporaryFolder folder;
    run_sql(folder / "x.db", sql);
    expect_refused_untouched(folder, AllOf(HasSubstr("another program's SQLite file"), HasSubstr("version 4")));
  }
}

TEST(ForeignDatabase, TextOfAnyLengthIsLeftAlone) {
  for (const size_t size : {1, 99, 100, 5000}) {
    const TemporaryFolder folder;
    std::ofstream(folder / "x.db") << std::string(size, 'a');
    expect_refused_untouched(folder, HasSubstr("not an SQLite file"));
  }
}

TEST(Database, OnlyCreatingMakesAFileAndItsFolder) {
  const TemporaryFolder folder;
  const fs::path path = folder / "new/what? 100%.db";
  EXPECT_THAT([&] { const Database database(path); }, ThrowsMessage<Refusal>(HasSubstr("no such database")));
  EXPECT_THROW(Database(path, Access::kWrite), Refusal);
  EXPECT_THROW(Database(folder.path(), Access::kCreate), Refusal);
  EXPECT_TRUE(fs::is_empty(folder.path()));
  EXPECT_TRUE(Database(path, Access::kCreate).sweeps().empty());
  EXPECT_TRUE(Database(path).sweeps().empty());
  EXPECT_EQ(std::distance(fs::directory_iterator(path.parent_path()), {}), 1) << "a log was left behind";
}

TEST(Database, AFolderThatCannotBeWrittenCanBeRead) {
  const TemporaryFolder folder;
  {
    Database database(folder / "what? 100%.db", Access::kCreate);
    const Writer writer(database, sweep_named("a"));
  }
  const auto read = [&] {
    if (geteuid() == 0 && setuid(65534) != 0) _exit(2);  // Root may write anywhere, so the child becomes nobody.
    _exit(Database(folder / "what? 100%.db").sweep(std::nullopt).name == "a" ? 0 : 1);
  };
  fs::permissions(folder / "what? 100%.db", static_cast<fs::perms>(0444));
  fs::permissions(folder.path(), static_cast<fs::perms>(0555));
  EXPECT_EXIT(read(), testing::ExitedWithCode(0), "");
  fs::permissions(folder.path(), fs::perms::owner_write, fs::perm_options::add);
}

TEST(Database, FindsASweepByNameOrTheNewest) {
  const TemporaryFolder folder;
  Database database(folder / "x.db", Access::kCreate);
  EXPECT_THAT([&] { (void)database.sweep(std::nullopt); }, ThrowsMessage<Refusal>(HasSubstr("holds no sweep")));
  for (const char* name : {"z", "../a", "z"}) (void)Writer(database, sweep_named(name));
  EXPECT_EQ(database.sweep(std::nullopt).name, "../a");
  EXPECT_EQ(database.sweep("z").id, 1);
  EXPECT_EQ(database.checkpoint_folder(database.sweep("../a")).parent_path().filename(), "x.db.checkpoints");
  EXPECT_THAT([&] { (void)database.sweep("b"); }, ThrowsMessage<Refusal>(HasSubstr("It holds: z, ../a.")));
}

TEST(Database, DivergedIsNotMissing) {
  const TemporaryFolder folder;
  Database database(folder / "x.db", Access::kCreate);
  Writer writer(database, sweep_named("a"));
  writer.transaction([&] {
    for (const int64_t number : {0, 1}) writer.add_trial({.number = number});
    writer.put_run(0, 0, {.state = search::State::kDiverged, .curves = {{"val_loss", {std::nan("")}}}});
  });
  const Results results = database.results(writer.sweep_id());
  EXPECT_TRUE(std::isnan(summarize(results.runs[0], results.sweep.objective).value.value()));
  EXPECT_EQ(summarize(results.runs[1], results.sweep.objective).value, std::nullopt);
}

TEST(Writer, TakingASweepThatExistsDoesNotOverwriteIt) {
  const TemporaryFolder folder;
  Database database(folder / "x.db", Access::kCreate);
  Sweep sweep = sweep_named("a");
  for (const char* settings : {"first", "second"}) {
    sweep.settings = settings;
    (void)Writer(database, sweep);
  }
  EXPECT_EQ(database.sweep("a").settings, "first");
}

TEST(Writer, ASecondOfTheSameSweepIsRefusedAlsoThroughALink) {
  const TemporaryFolder folder;
  Database first(folder / "x.db", Access::kCreate);
  fs::create_symlink("x.db", folder / "link.db");
  Database second(folder / "link.db", Access::kWrite);
  const Writer writer(first, sweep_named("a"));
  EXPECT_THAT([&] { const Writer other(second, sweep_named("a")); },
              ThrowsMessage<Refusal>(HasSubstr("running in another process")));
  EXPECT_EQ(Writer(second, sweep_named("b")).sweep_id(), 2);
}

TEST(Writer, OneThatDiesInATransactionBlocksNobodyAndKeepsWhatItCommitted) {
  const TemporaryFolder folder;
  const pid_t child = fork();
  if (child == 0) {
    Database database(folder / "x.db", Access::kCreate);
    Writer writer(database, sweep_named("a"));
    writer.transaction([&] { writer.add_trial({.number = 0}); });
    writer.transaction([&] {
      for (int64_t number = 1; number < 200; ++number) {  // Enough to spill from SQLite's cache into the log.
        writer.add_trial({.number = number, .params = {{"text", std::string(20'000, 'a')}}});
      }
      raise(SIGKILL);
    });
  }
  int status = 0;
  waitpid(child, &status, 0);
  ASSERT_EQ(WTERMSIG(status), SIGKILL);
  Database database(folder / "x.db", Access::kWrite);
  EXPECT_EQ(database.results(Writer(database, sweep_named("a")).sweep_id()).trials.size(), 1);
}

TEST(Writer, IsNotHeldUpByAReaderThatNeverFinishes) {
  const TemporaryFolder folder;
  (void)Database(folder / "x.db", Access::kCreate);
  const ForeignConnection reader = run_sql(folder / "x.db", "BEGIN; SELECT * FROM trials");
  Database database(folder / "x.db", Access::kWrite);
  Writer writer(database, sweep_named("a"));
  writer.transaction([&] { writer.add_trial({.number = 0}); });
  EXPECT_EQ(database.results(writer.sweep_id()).trials.size(), 1);
}

}  // namespace
}  // namespace hfta::storage
