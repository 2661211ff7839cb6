#include "storage/connection.h"

#include <fmt/format.h>
#include <sqlite3.h>

#include <algorithm>
#include <cctype>
#include <limits>
#include <system_error>
#include <utility>

#include "common/spelling.h"
#include "storage/error.h"
#include "storage/locks.h"

namespace hfta::storage {
namespace {

// Our own writers lock the file for milliseconds. This is for another program, such as an SQL shell.
constexpr int kBusyTimeoutMs = 60'000;

constexpr int kPauseMs = 10;

// The header has two bytes here, which are 2 with the write-ahead log and 1 without:
// https://www.sqlite.org/fileformat2.html#file_format_version_numbers
constexpr size_t kJournalBytes = 18;

std::string uri_of(const std::filesystem::path& path, const char* options) {
  std::string uri = "file:";
  for (const unsigned char c : path.string()) {
    uri += std::isalnum(c) != 0 || c == '/' ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return uri + "?" + options;
}

// For calls that return SQLITE_BUSY at once, ignoring the busy timeout.
int retry_while_busy(const std::function<int()>& call) {
  int status = call();
  for (int waited = 0; status == SQLITE_BUSY && waited < kBusyTimeoutMs; waited += kPauseMs) {
    sqlite3_sleep(kPauseMs);
    status = call();
  }
  return status;
}

// A reader that may not write the log's index is refused in the moment between a writer's clearing and filling it.
template <typename Call>
int retry_while_indexing(sqlite3* handle, const Call& call) {
  constexpr int kMostMs = 5000;
  const auto is_indexing = [&](int status) {
    const int cause = sqlite3_extended_errcode(handle);
    return status == SQLITE_READONLY && (cause == SQLITE_READONLY_RECOVERY || cause == SQLITE_READONLY_CANTINIT);
  };
  int status = call();
  for (int waited = 0; is_indexing(status) && waited < kMostMs; waited += kPauseMs) {
    sqlite3_sleep(kPauseMs);
    status = call();
  }
  return status;
}

std::string advice(int status) {
  switch (status) {
    case SQLITE_FULL:
    case SQLITE_IOERR:
      return "\nIf the disk is full, free some space. What was stored before is intact, and " +
             spelling.command("resume") + " goes on.";
    case SQLITE_BUSY:
      return "\nAnother program has kept it locked for a minute. Close that program, and try again.";
    case SQLITE_CORRUPT:
    case SQLITE_NOTADB:
      return "\nThe file is damaged. If it is a copy, copy it again while no sweep runs, with its -wal or -journal "
             "file if it has one.";
    case SQLITE_READONLY:
    case SQLITE_CANTOPEN:
      return "\nCheck that you may read and write both the file and its folder, or choose another with " + spell("db") +
             ".";
    default:
      return "";
  }
}

}  // namespace

Query::Query(Query&& other) noexcept
    : connection_(other.connection_), statement_(std::exchange(other.statement_, nullptr)) {}

Query::~Query() { sqlite3_reset(statement_); }

bool Query::next() {
  const int status = retry_while_indexing(sqlite3_db_handle(statement_), [&] { return sqlite3_step(statement_); });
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

Connection::Connection(const std::filesystem::path& path, Mode mode) : path_(path), log_pin_(LogPin::of(path)) {
  if (mode == Mode::kReadOnly) {
    open_read_only();
  } else {  // Other readers open for writing too: only then can the last one remove the -wal and -shm files.
    open(path.string(), SQLITE_OPEN_READWRITE | (mode == Mode::kCreate ? SQLITE_OPEN_CREATE : 0));
  }
}

Connection::~Connection() {
  for (const auto& [sql, statement] : statements_) sqlite3_finalize(statement);
  // If the file has moved, SQLite would leave the log at the old path, and its transactions would be lost.
  if (has_moved()) sqlite3_wal_checkpoint_v2(handle_.get(), nullptr, SQLITE_CHECKPOINT_TRUNCATE, nullptr, nullptr);
}

void Connection::Close::operator()(sqlite3* handle) const { sqlite3_close(handle); }

void Connection::open(const std::string& name, int flags) {
  sqlite3* handle = nullptr;
  const int status = sqlite3_open_v2(name.c_str(), &handle, flags | SQLITE_OPEN_NOMUTEX, nullptr);
  handle_.reset(handle);
  if (status != SQLITE_OK) {
    const std::string cause = std::generic_category().message(sqlite3_system_errno(handle));
    throw Refusal(fmt::format("{}: cannot open the database: {}.{}", path_.string(), cause, advice(SQLITE_CANTOPEN)));
  }
  sqlite3_busy_timeout(handle, kBusyTimeoutMs);
}

void Connection::open_read_only() {
  constexpr int kFlags = SQLITE_OPEN_READONLY | SQLITE_OPEN_URI;
  open(uri_of(path_, "readonly_shm=1"), kFlags);
  const std::string header = first_bytes(kJournalBytes + 2);
  if (header.size() < kJournalBytes + 2 || header[kJournalBytes] != 2) return;
  // While this lock is held, a writer may start a log but cannot remove one.
  check(retry_while_busy([&] { return file()->pMethods->xLock(file(), SQLITE_LOCK_SHARED); }));
  std::error_code missing;
  const auto has_index = [&] { return std::filesystem::exists(path_.string() + "-shm", missing); };
  const auto has_log = [&] { return std::filesystem::file_size(path_.string() + "-wal", missing) > 0 && !missing; };

  if (!has_log()) {
    if (has_index() && std::filesystem::exists(path_.string() + "-wal", missing)) return;
    std::string image = first_bytes(std::numeric_limits<int64_t>::max());
    if (has_log()) return;  // A writer has started, and may have changed the file while it was read.
    open(":memory:", SQLITE_OPEN_READWRITE);
    image_ = std::move(image.replace(kJournalBytes, 2, 2, '\1'));
    check(sqlite3_deserialize(handle_.get(), "main", reinterpret_cast<unsigned char*>(image_.data()),
                              std::ssize(image_), std::ssize(image_), SQLITE_DESERIALIZE_READONLY));
  } else if (!has_index()) {  // A copy of a killed run. In this mode SQLite builds the log's index in its own memory.
    open(uri_of(path_, "vfs=unix-none"), kFlags);
    check(sqlite3_db_config(handle_.get(), SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, nullptr));
    run_script("PRAGMA locking_mode = EXCLUSIVE");
  }
}

void Connection::run_script(const std::string& sql) {
  check(sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
}

void Connection::transaction(Intent intent, const std::function<void()>& body) {
  run(intent == Intent::kWrite ? "BEGIN IMMEDIATE" : "BEGIN");
  try {
    body();
    run("COMMIT");
  } catch (...) {
    // After some errors SQLite has done it already.
    sqlite3_exec(handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
    throw;
  }
}

void Connection::use_journal(Journal journal) {
  const bool is_log = journal == Journal::kWriteAheadLog;
  const char* sql = is_log ? "PRAGMA journal_mode = WAL" : "PRAGMA journal_mode = DELETE";
  sqlite3_busy_timeout(handle_.get(), 0);
  const int status = retry_while_busy([&] { return sqlite3_exec(handle_.get(), sql, nullptr, nullptr, nullptr); });
  sqlite3_busy_timeout(handle_.get(), kBusyTimeoutMs);
  check(status);
  run(is_log ? "PRAGMA synchronous = FULL" : "PRAGMA synchronous = EXTRA");  // EXTRA syncs the journal's removal.
  if (!is_log) return;
  run_script("PRAGMA schema_version");  // A read opens the log.
  log_pin_->hold();
}

sqlite3_file* Connection::file() const {
  sqlite3_file* file = nullptr;
  check(sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file)));
  return file;
}

std::string Connection::first_bytes(int64_t count) const {
  if (!image_.empty()) return image_.substr(0, count);
  const uintmax_t size = std::filesystem::file_size(path_);  // SQLite calls a file of one byte empty.
  std::string bytes(std::min<uintmax_t>(count, size), '\0');
  constexpr int64_t kLargestPage = 65536;
  // Through SQLite's own descriptor: closing one of ours would drop the locks of every connection in this process.
  for (int64_t at = 0; at < std::ssize(bytes); at += kLargestPage) {
    const auto part = static_cast<int>(std::min(kLargestPage, std::ssize(bytes) - at));
    check(file()->pMethods->xRead(file(), &bytes[at], part, at));
  }
  return bytes;
}

bool Connection::has_moved() const {
  int moved = 0;
  sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

void Connection::copy_to(const std::filesystem::path& path) const {
  const Connection copy(path, Mode::kCreate);
  sqlite3_backup* backup = sqlite3_backup_init(copy.handle_.get(), "main", handle_.get(), "main");
  const int status = backup == nullptr ? SQLITE_ERROR : sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  if (status != SQLITE_DONE) copy.check(status);
}

void Connection::move_to_memory() {
  for (const auto& [sql, statement] : std::exchange(statements_, {})) sqlite3_finalize(statement);
  sqlite3_int64 size = 0;
  unsigned char* image = sqlite3_serialize(handle_.get(), "main", &size, 0);
  if (image == nullptr) check(SQLITE_NOMEM);
  std::fill_n(image + kJournalBytes, 2, 1);
  open(":memory:", SQLITE_OPEN_READWRITE);
  check(sqlite3_deserialize(handle_.get(), "main", image, size, size,
                            SQLITE_DESERIALIZE_FREEONCLOSE | SQLITE_DESERIALIZE_RESIZEABLE));
  sqlite3_int64 most = std::numeric_limits<sqlite3_int64>::max();
  sqlite3_file_control(handle_.get(), "main", SQLITE_FCNTL_SIZE_LIMIT, &most);
}

void Connection::check(int status) const {
  if (status == SQLITE_OK) return;
  if (status == SQLITE_IOERR_LOCK ||
      (status == SQLITE_IOERR && sqlite3_extended_errcode(handle_.get()) == SQLITE_IOERR_LOCK)) {
    throw no_locks(path_);
  }
  status &= 0xff;  // Without the extended part.
  std::string cause = sqlite3_errcode(handle_.get()) == status ? sqlite3_errmsg(handle_.get()) : sqlite3_errstr(status);
  if (status == SQLITE_IOERR && sqlite3_system_errno(handle_.get()) != 0) {
    cause += fmt::format(" ({})", std::generic_category().message(sqlite3_system_errno(handle_.get())));
  }
  throw Error(fmt::format("{}: {}.{}", path_.string(), cause, advice(status)));
}

sqlite3_stmt* Connection::prepare(const char* sql) {
  sqlite3_stmt*& statement = statements_[sql];
  if (statement != nullptr) return statement;
  check(retry_while_indexing(handle_.get(), [&] {
    return sqlite3_prepare_v3(handle_.get(), sql, -1, SQLITE_PREPARE_PERSISTENT, &statement, nullptr);
  }));
  return statement;
}

}  // namespace hfta::storage
