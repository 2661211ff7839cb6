#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "storage/error.h"

namespace hfta::storage {

// A lock that the kernel holds for us, so it ends with the process and is never stale.
class FileLock {
 public:
  // Makes the file if it is missing. Returns null if the lock is held, in any process or this one.
  [[nodiscard]] static std::unique_ptr<FileLock> try_lock(const std::filesystem::path& path);

  explicit FileLock(int descriptor) : descriptor_(descriptor) {}
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;
  ~FileLock();

 private:
  int descriptor_;
};

// Keeps others from deleting or resetting a database's write-ahead log while this process writes it. SQLite's own locks
// belong to the process. So they end when any code in it closes the file, as a backup does, and they do not hold
// against a second copy of SQLite, such as Python's beside that of a wheel.
class LogPin {
 public:
  // All connections of a process to one file share one, since closing its descriptors ends SQLite's locks too.
  [[nodiscard]] static std::shared_ptr<LogPin> of(const std::filesystem::path& database);

  explicit LogPin(std::filesystem::path database) : database_(std::move(database)) {}
  LogPin(const LogPin&) = delete;
  LogPin& operator=(const LogPin&) = delete;
  ~LogPin();

  // Call it once the log is open.
  void hold();

 private:
  std::filesystem::path database_;
  std::once_flag once_;
  std::vector<int> descriptors_;
};

// What to throw for a file on a file system that cannot lock it.
[[nodiscard]] Refusal no_locks(const std::filesystem::path& path);

// A lock between machines. Many network file systems grant a FileLock without asking the server, and clocks differ, so
// this relies on neither: the holder keeps rewriting a file, and others watch whether it changes. Take it while holding
// the FileLock.
class Lease {
 public:
  static constexpr std::chrono::milliseconds kRenewal{2000};

  // The other machine that holds the lease, if any. If the holder has died, finding out takes five renewal periods.
  [[nodiscard]] static std::optional<std::string> other_holder(const std::filesystem::path& path,
                                                               const std::string& machine,
                                                               std::chrono::milliseconds renewal = kRenewal);

  // Returns null if there is another holder.
  [[nodiscard]] static std::unique_ptr<Lease> try_take(const std::filesystem::path& path, const std::string& machine,
                                                       std::chrono::milliseconds renewal = kRenewal);

  Lease(std::filesystem::path path, std::string machine, std::chrono::milliseconds renewal);
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  // Whether another machine has taken it, as one can while this process is suspended, or if both start at once.
  [[nodiscard]] bool is_lost() const;

 private:
  void renew(int64_t count) const;

  std::filesystem::path path_;
  std::string machine_;
  std::jthread renewer_;
};

[[nodiscard]] std::string machine_name();

}  // namespace hfta::storage
