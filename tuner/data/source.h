#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tuner/data/dataset.h"

namespace hfta::tuner {

// What one kind of file gives a Dataset, whose functions say what each field means.
struct Source {
  TaskShape shape;
  int64_t folds = 1;
  bool has_test = false;
  int64_t bytes = 0;
  bool folds_share_host_memory = false;  // Whether making a fold on the CPU copies nothing large.
  std::string description;
  std::vector<std::string> notices;
  std::vector<std::string> warnings;
  std::vector<ColumnDecision> columns;
  std::vector<std::string> classes;
  std::string fingerprint;
  std::function<Fold(int64_t index, c10::Device device)> fold;
  std::function<Source()> unsplit;
};

// Each throws InputError for any mistake in the files or the settings.
[[nodiscard]] Source table_source(const DataSettings& settings);
[[nodiscard]] Source array_source(const DataSettings& settings);
[[nodiscard]] Source text_source(const DataSettings& settings);

}  // namespace hfta::tuner
