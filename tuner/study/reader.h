#pragma once

#include "storage/database.h"
#include "tuner/report/export.h"
#include "tuner/report/query.h"

namespace hfta::tuner {

enum class Format { kText, kJson, kCsv };  // Only a leaderboard has kCsv.

struct Document {
  std::string bytes;
  std::string file_name;  // A default, with no folder.
  std::string warning;    // Usually empty.
};

// The results in a database, as docs/results.md describes them. It changes nothing there, and works while a sweep runs.
// No name means the newest sweep, and no trial its winner. An unknown one throws storage::Refusal or InputError.
class StudyReader {
 public:
  using Name = std::optional<std::string>;

  explicit StudyReader(const std::filesystem::path& database) : database_(database) {}

  [[nodiscard]] bool has_sweep(const std::string& name) const;
  [[nodiscard]] std::string sweeps(Format format) const;
  [[nodiscard]] std::string leaderboard(const Name& name, const Query& query, Format format) const;
  [[nodiscard]] std::string trial(const Name& name, std::optional<int64_t> number, Format format) const;
  [[nodiscard]] std::string arrays(const Name& name, Format format) const;
  [[nodiscard]] Document report(const Name& name) const;
  [[nodiscard]] Document optuna_study(const Name& name) const;
  [[nodiscard]] Export weights(const Name& name, std::optional<int64_t> trial, std::optional<int64_t> run) const;

  // To a file, whole or not at all, or to standard output for "-". Refuses to replace a file that a sweep needs.
  void write(const std::string& destination, std::string_view bytes) const;

 private:
  [[nodiscard]] int64_t id_of(const Name& name) const { return database_.sweep(name).id; }

  storage::Database database_;
};

}  // namespace hfta::tuner
