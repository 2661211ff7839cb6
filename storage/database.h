#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "storage/error.h"
#include "storage/records.h"

namespace hfta::storage {

class Connection;

// A file of sweeps. Each call sees whole transactions only. Reading never blocks a writer, in this process or another,
// but on a network file system, where they take turns. Use one object from one thread at a time. Anything here may
// throw Error.
class Database {
 public:
  enum class Access {
    kRead,
    kWrite,
    kCreate,  // Writes, and makes the file and its folder if they are missing.
  };

  // Throws Refusal, and leaves the file as it is, if it is missing, is not ours, or has a schema that this build
  // cannot read. Opening it for writing applies any migrations that it lacks; for reading, to a copy in memory.
  explicit Database(const std::filesystem::path& path, Access access = Access::kRead);
  ~Database();

  // Oldest first.
  [[nodiscard]] std::vector<Sweep> sweeps() const;

  // The sweep of that name or, with no name, the newest. Throws Refusal, listing the names, if there is none.
  [[nodiscard]] Sweep sweep(const std::optional<std::string>& name) const;

  // Everything about a sweep's trials, with their scores. Time and memory are in line with its number of metrics.
  [[nodiscard]] Results results(int64_t sweep_id) const;

  // In order of number.
  enum class Arrays { kAll, kUnfinished };
  [[nodiscard]] std::vector<Array> arrays(int64_t sweep_id, Arrays which = Arrays::kAll) const;

  // Absolute, with links resolved.
  [[nodiscard]] const std::filesystem::path& path() const { return path_; }

  // The folder of the files that Run::checkpoint names. A running sweep deletes those that it has replaced.
  [[nodiscard]] std::filesystem::path checkpoint_folder(const Sweep& sweep) const;

 private:
  friend class Writer;

  std::filesystem::path path_;
  std::unique_ptr<Connection> connection_;
};

}  // namespace hfta::storage
