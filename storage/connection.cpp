#include "storage/connection.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <algorithm>
#include <cctype>
#include <limits>
#include <system_error>
#include <utility>

#include "storage/error.h"

namespace hfta::storage {
namespace {

// Our own writers hold the file for milliseconds. This is for a stranger that holds it, such as an SQL shell.
constexpr int kPatienceMs = 60'000;

std::string immutable_uri(const std::filesystem::path& path) {
  std::string uri = "file:";
  for (const unsigned char c : path.string()) {
    uri += std::isalnum(c) != 0 || c == '/' ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return uri + "?immutable=1";
}

std::string_view advice(int status) {
  switch (status) {
    case SQLITE_FULL:
    case SQLITE_IOERR:
      return "\nIf the disk is full, free some space. What was stored before is intact, and `hfta-tune resume` goes "
             "on.";
    case SQLITE_BUSY:
      return "\nAnother program has kept it locked for a minute. Close that program, and try again.";
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return "\nThe file is damaged. If it is a copy, copy it again while no sweep runs, with its -wal or -journal "
             "file if it has one.";
    case SQLITE_READONLY:
    case SQLITE_CANTOPEN:
      return "\nCheck that you may read and write both the file and its folder, or choose another with --db.";
    default:
      return "";
  }
}

}  // namespace

Query::Query(Query&& other) noexcept
    : connection_(other.connection_), statement_(std::exchange(other.statement_, nullptr)) {}

Query::~Query() { sqlite3_reset(statement_); }

bool Query::next() {
  const int status = sqlite3_step(statement_);
  if (status != SQLITE_ROW && status != SQLITE_DONE) connection_.check(status);
  return status == SQLITE_ROW;
}

int64_t Query::integer(int column) const { return sqlite3_column_int64(statement_, column); }

double Query::real(int column) const {
  if (sqlite3_column_type(statement_, column) == SQLITE_NULL) return std::numeric_limits<double>::quiet_NaN();
  return sqlite3_column_double(statement_, column);
}

std::string_view Query::view(int column) const {
  const auto* text = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column));
  if (text == nullptr) return {};
  return {text, static_cast<size_t>(sqlite3_column_bytes(statement_, column))};
}

void Query::bind(int index, int64_t value) { connection_.check(sqlite3_bind_int64(statement_, index, value)); }
void Query::bind(int index, double value) { connection_.check(sqlite3_bind_double(statement_, index, value)); }
void Query::bind(int index, std::nullptr_t) { connection_.check(sqlite3_bind_null(statement_, index)); }

void Query::bind(int index, std::string_view value) {
  if (value.empty()) value = "";  // A null pointer would bind NULL.
  connection_.check(sqlite3_bind_text64(statement_, index, value.data(), value.size(), SQLITE_TRANSIENT, SQLITE_UTF8));
}

Connection::Connection(const std::filesystem::path& path, Mode mode) : path_(path) {
  // Readers open for writing too, where they may: only then can the last one remove the -wal and -shm files.
  int flags =
      SQLITE_OPEN_NOMUTEX | (mode == Mode::kImmutable ? SQLITE_OPEN_READONLY | SQLITE_OPEN_URI : SQLITE_OPEN_READWRITE);
  if (mode == Mode::kCreate) flags |= SQLITE_OPEN_CREATE;
  const std::string name = mode == Mode::kImmutable ? immutable_uri(path) : path.string();
  if (sqlite3_open_v2(name.c_str(), &handle_, flags, nullptr) != SQLITE_OK) {
    const std::string cause = std::generic_category().message(sqlite3_system_errno(handle_));
    sqlite3_close(handle_);
    throw Refusal(fmt::format("{}: cannot open the database: {}.{}", path.string(), cause, advice(SQLITE_CANTOPEN)));
  }
  sqlite3_busy_timeout(handle_, kPatienceMs);
}

Connection::~Connection() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  sqlite3_close(handle_);
}

void Connection::run_script(const std::string& sql) {
  check(sqlite3_exec(handle_, sql.c_str(), nullptr, nullptr, nullptr));
}

void Connection::transaction(Intent intent, const std::function<void()>& body) {
  run(intent == Intent::kWrite ? "BEGIN IMMEDIATE" : "BEGIN");
  try {
    body();
    run("COMMIT");
  } catch (...) {
    sqlite3_exec(handle_, "ROLLBACK", nullptr, nullptr, nullptr);  // After some errors SQLite has done it already.
    throw;
  }
}

void Connection::use_journal(Journal journal) {
  const bool is_log = journal == Journal::kWriteAheadLog;
  // This statement can report a busy file without having waited for it.
  constexpr int kPauseMs = 10;
  int status = SQLITE_BUSY;
  for (int waited = 0; status == SQLITE_BUSY && waited < kPatienceMs; waited += kPauseMs) {
    if (waited > 0) sqlite3_sleep(kPauseMs);
    sqlite3_busy_timeout(handle_, 0);
    status = sqlite3_exec(handle_, is_log ? "PRAGMA journal_mode = WAL" : "PRAGMA journal_mode = DELETE", nullptr,
                          nullptr, nullptr);
    sqlite3_busy_timeout(handle_, kPatienceMs);
  }
  check(status);
  run(is_log ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = EXTRA");  // EXTRA syncs the journal's removal.
}

std::string Connection::first_bytes(int64_t count) const {
  // Through SQLite's own descriptor: closing one of ours would drop the locks of every connection in this process.
  sqlite3_file* file = nullptr;
  check(sqlite3_file_control(handle_, "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file)));
  const uintmax_t size = std::filesystem::file_size(path_);  // SQLite calls a file of one byte empty.
  std::string bytes(std::min<uintmax_t>(count, size), '\0');
  if (!bytes.empty()) check(file->pMethods->xRead(file, bytes.data(), static_cast<int>(bytes.size()), 0));
  return bytes;
}

void Connection::check(int status) const {
  if (status == SQLITE_OK) return;
  status &= 0xff;  // Without the extended part.
  std::string cause = sqlite3_errcode(handle_) == status ? sqlite3_errmsg(handle_) : sqlite3_errstr(status);
  if (status == SQLITE_IOERR && sqlite3_system_errno(handle_) != 0) {
    cause += fmt::format(" ({})", std::generic_category().message(sqlite3_system_errno(handle_)));
  }
  throw Error(fmt::format("{}: {}.{}", path_.string(), cause, advice(status)));
}

sqlite3_stmt* Connection::prepare(const char* sql) {
  sqlite3_stmt*& statement = statements_[sql];
  if (statement == nullptr) check(sqlite3_prepare_v3(handle_, sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr));
  return statement;
}

}  // namespace hfta::storage
