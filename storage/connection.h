#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>

struct sqlite3;
struct sqlite3_file;
struct sqlite3_stmt;

// A thin layer over SQLite, private to storage/. Failures throw Error.
namespace hfta::storage {

class Connection;

// The rows of a statement. Read a column only after `next` returned true.
class Query {
 public:
  Query(const Connection& connection, sqlite3_stmt* statement) : connection_(connection), statement_(statement) {}
  Query(Query&& other) noexcept;
  ~Query();

  [[nodiscard]] bool next();
  [[nodiscard]] int64_t integer(int column) const;
  [[nodiscard]] double real(int column) const;            // NULL is NaN, which is how SQLite stores one.
  [[nodiscard]] std::string_view view(int column) const;  // Valid until `next`. NULL is empty.
  [[nodiscard]] std::string text(int column) const { return std::string(view(column)); }

 private:
  friend class Connection;

  void bind(int index, int64_t value);
  void bind(int index, double value);
  void bind(int index, std::string_view value);
  void bind(int index, std::nullptr_t);

  const Connection& connection_;
  sqlite3_stmt* statement_;
};

class Connection {
 public:
  // Opening writes nothing. kReadOnly never creates the -wal and -shm files, which would belong to this user and lock
  // the database's owner out. If they are absent, it reads a snapshot of the file.
  enum class Mode { kExisting, kCreate, kReadOnly };
  Connection(const std::filesystem::path& path, Mode mode);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection();

  // `sql` is a string literal with one statement, which is prepared once. Only one Query of it may exist at a time.
  template <class... Values>
  [[nodiscard]] Query query(const char* sql, const Values&... values) {
    Query query(*this, prepare(sql));
    [[maybe_unused]] int index = 0;
    (query.bind(++index, values), ...);
    return query;
  }

  template <class... Values>
  void run(const char* sql, const Values&... values) {
    for (Query rows = query(sql, values...); rows.next();) {
    }
  }

  void run_script(const std::string& sql);

  // A read transaction sees one snapshot. A write transaction waits for other writers, and rolls back if `body` throws.
  enum class Intent { kRead, kWrite };
  void transaction(Intent intent, const std::function<void()>& body);

  // With the write-ahead log, readers and a writer never wait for each other, but they need shared memory.
  enum class Journal { kWriteAheadLog, kRollback };
  void use_journal(Journal journal);

  // The start of the file, read with no lock and no recovery, so that another program's file is never changed.
  [[nodiscard]] std::string first_bytes(int64_t count) const;

  // Whether the open file was renamed, replaced or deleted.
  [[nodiscard]] bool has_moved() const;

  // Writes all that is committed to a file of its own.
  void copy_to(const std::filesystem::path& path) const;

  // From now on, works on a copy of all that is committed, and no longer on the file.
  void move_to_memory();

  void check(int status) const;

 private:
  struct Close {
    void operator()(sqlite3* handle) const;
  };

  void open(const std::string& name, int flags);
  void open_read_only();
  [[nodiscard]] sqlite3_file* file() const;
  [[nodiscard]] sqlite3_stmt* prepare(const char* sql);

  std::filesystem::path path_;
  std::string image_;  // The snapshot, in kReadOnly mode.
  std::unique_ptr<sqlite3, Close> handle_;
  std::shared_ptr<class LogPin> log_pin_;  // It ends before the handle, which may then remove the log.
  std::unordered_map<const char*, sqlite3_stmt*> statements_;
};

}  // namespace hfta::storage
