#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

namespace hfta::tuner {

enum class TaskKind { kClassification, kRegression };

// The `data` section of a sweep file.
struct DataSettings {
  std::filesystem::path path;         // Usable from the current folder.
  std::optional<std::string> target;  // A column's name, or its number from 1. Default: the last column.
  std::optional<TaskKind> task;       // Default: inferred from the target.
  std::optional<bool> header;         // Whether the first row holds names. Default: inferred.
  double validation = 0.2;            // Share of all rows. Not used when there are folds.
  double test = 0;                    // Share of all rows.
  int64_t folds = 1;                  // Above 1, cross-validation over the rows that are not test rows.
  uint64_t seed = 0;                  // Picks the split.
  std::string place;                  // "sweep.yaml:7", where the section is, for messages.
};

}  // namespace hfta::tuner
