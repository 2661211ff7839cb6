#include "storage/schema.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>

#include "common/spelling.h"
#include "storage/connection.h"
#include "storage/error.h"

namespace hfta::storage {
namespace {

constexpr int64_t kApplicationId = 0x48465441;  // "HFTA"
constexpr int64_t kFirstVersion = 3;            // Of the first release.

// A column of numbers that must come back bit for bit has no type: in a REAL column, -0.0 would become 0.
constexpr const char* kFirstSchema = R"sql(
CREATE TABLE sweeps (
  id INTEGER PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  created TEXT NOT NULL,
  folder TEXT NOT NULL,
  method TEXT NOT NULL DEFAULT '',
  settings TEXT NOT NULL DEFAULT '',
  metric TEXT NOT NULL DEFAULT '',
  goal TEXT NOT NULL DEFAULT '',
  summary TEXT NOT NULL DEFAULT '',
  metrics TEXT NOT NULL DEFAULT '[]',
  repeats INTEGER NOT NULL DEFAULT 1,
  data_relative_path TEXT NOT NULL DEFAULT '',
  data_absolute_path TEXT NOT NULL DEFAULT '',
  data_fingerprint TEXT NOT NULL DEFAULT '',
  kernels TEXT NOT NULL DEFAULT 'auto',
  width INTEGER NOT NULL DEFAULT 0,
  seconds REAL NOT NULL DEFAULT 0,
  finished INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE folds (
  sweep INTEGER NOT NULL REFERENCES sweeps,
  fold INTEGER NOT NULL,
  preprocessing TEXT NOT NULL,
  PRIMARY KEY (sweep, fold)
);
CREATE TABLE trials (
  sweep INTEGER NOT NULL REFERENCES sweeps,
  trial INTEGER NOT NULL,
  state TEXT NOT NULL,
  max_epochs INTEGER NOT NULL,
  epochs INTEGER NOT NULL DEFAULT 0,
  value,
  PRIMARY KEY (sweep, trial)
) WITHOUT ROWID;
CREATE TABLE params (
  sweep INTEGER NOT NULL,
  trial INTEGER NOT NULL,
  name TEXT NOT NULL,
  type TEXT NOT NULL,
  value,
  PRIMARY KEY (sweep, trial, name),
  FOREIGN KEY (sweep, trial) REFERENCES trials
) WITHOUT ROWID;
CREATE TABLE runs (
  sweep INTEGER NOT NULL,
  trial INTEGER NOT NULL,
  run INTEGER NOT NULL,
  state TEXT NOT NULL,
  steps INTEGER NOT NULL,
  checkpoint TEXT,
  failure TEXT,
  PRIMARY KEY (sweep, trial, run),
  FOREIGN KEY (sweep, trial) REFERENCES trials
) WITHOUT ROWID;
CREATE TABLE metrics (
  sweep INTEGER NOT NULL,
  trial INTEGER NOT NULL,
  run INTEGER NOT NULL,
  name TEXT NOT NULL,
  epoch INTEGER NOT NULL,
  value,
  PRIMARY KEY (sweep, trial, run, name, epoch),
  FOREIGN KEY (sweep, trial, run) REFERENCES runs
) WITHOUT ROWID;
CREATE TABLE test_metrics (
  sweep INTEGER NOT NULL,
  trial INTEGER NOT NULL,
  run INTEGER NOT NULL,
  name TEXT NOT NULL,
  value,
  PRIMARY KEY (sweep, trial, run, name),
  FOREIGN KEY (sweep, trial, run) REFERENCES runs
) WITHOUT ROWID;
CREATE TABLE arrays (
  sweep INTEGER NOT NULL REFERENCES sweeps,
  array INTEGER NOT NULL,
  backend TEXT NOT NULL,
  finished INTEGER NOT NULL DEFAULT 0,
  width INTEGER NOT NULL DEFAULT 0,
  device TEXT NOT NULL DEFAULT 'cpu',
  planned_bytes INTEGER,
  failure TEXT,
  throughput REAL,
  peak_bytes INTEGER,
  utilisation REAL,
  started REAL,
  ended REAL,
  PRIMARY KEY (sweep, array)
) WITHOUT ROWID;
CREATE TABLE members (
  sweep INTEGER NOT NULL,
  array INTEGER NOT NULL,
  slot INTEGER NOT NULL,
  trial INTEGER NOT NULL,
  run INTEGER NOT NULL,
  epochs INTEGER NOT NULL,
  PRIMARY KEY (sweep, array, slot),
  FOREIGN KEY (sweep, array) REFERENCES arrays
) WITHOUT ROWID;
)sql";

// A field of the file's header: https://www.sqlite.org/fileformat2.html#the_database_header
int64_t header_field(std::string_view header, size_t offset) {
  int64_t value = 0;
  for (const unsigned char byte : header.substr(offset, 4)) value = value << 8 | byte;
  return value;
}

int64_t stored_version(Connection& connection) {
  Query row = connection.query("PRAGMA user_version");
  return row.next() ? row.integer(0) : 0;
}

void refuse_newer(int64_t version, const std::string& name) {
  if (version <= schema_version()) return;
  throw Refusal(
      fmt::format("{}: the database has schema version {}, and this hfta-tune reads versions up to {}.\n"
                  "Use the newer hfta-tune that wrote it, or choose another file with {}.",
                  name, version, schema_version(), spell("db")));
}

}  // namespace

// To change the schema, add a script here and never edit one. Then add a database of the new version to tests/fixtures.
Migrations migrations() {
  // A stored sweep must go on reading its table as it did.
  return {R"sql(
ALTER TABLE sweeps ADD COLUMN ensemble TEXT NOT NULL DEFAULT '';
ALTER TABLE sweeps ADD COLUMN errors TEXT NOT NULL DEFAULT '';
ALTER TABLE sweeps ADD COLUMN model_file TEXT NOT NULL DEFAULT '';
UPDATE sweeps SET settings = json_insert(settings, '$.data.infer', json('[]'))
  WHERE json_valid(settings) AND json_type(settings, '$.data.path') IS NOT NULL;
)sql"};
}

int64_t schema_version() { return kFirstVersion + std::ssize(migrations()); }

int64_t check_schema(Connection& connection, const std::string& name) {
  constexpr size_t kHeaderSize = 100;
  const std::string header = connection.first_bytes(kHeaderSize);
  if (!header.empty()) {
    const bool is_sqlite = header.size() == kHeaderSize && header.starts_with("SQLite format 3");
    if (!is_sqlite || header_field(header, 68) != kApplicationId) {
      throw Refusal(fmt::format(
          "{}: this is {}, where a database of hfta-tune (schema version {}) was expected.\n"
          "It was left as it is. Choose another file with {}.",
          name, is_sqlite ? "another program's SQLite file" : "not an SQLite file", schema_version(), spell("db")));
    }
    refuse_newer(header_field(header, 60), name);
  }
  const int64_t version = stored_version(connection);  // The write-ahead log may be ahead of the header.
  refuse_newer(version, name);
  if (version != 0 && version < kFirstVersion) {
    throw Refusal(
        fmt::format("{}: the database has schema version {}, from before the first release, and was left as it is.\n"
                    "Upgrade it with that release's `hfta-tune resume`, or choose another file with {}.",
                    name, version, spell("db")));
  }
  return version;
}

void upgrade_schema(Connection& connection, const Migrations& scripts) {
  connection.transaction(Connection::Intent::kWrite, [&] {
    const int64_t stored = stored_version(connection);  // Another process may have upgraded it meanwhile.
    if (stored == 0) connection.run_script(kFirstSchema);
    int64_t version = std::max(stored, kFirstVersion);
    for (; version - kFirstVersion < std::ssize(scripts); ++version) {
      connection.run_script(scripts[version - kFirstVersion]);
    }
    connection.run_script(fmt::format("PRAGMA application_id = {}; PRAGMA user_version = {}", kApplicationId, version));
  });
}

}  // namespace hfta::storage
