#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "tuner/sweep/data_settings.h"

// How large a table's default sweep is. That follows from the table alone, so it is the same on every machine.
namespace hfta::tuner {

// What only reading the table can tell.
struct TableOutline {
  int64_t rows = 0;
  TaskKind task = TaskKind::kClassification;
  int64_t inputs = 1;  // Before any is binned.
  int64_t outputs = 1;
  // Over all inputs, for those two parameters.
  std::function<int64_t(int64_t bins, int64_t splits)> count_bins = [](int64_t, int64_t) { return 0; };
  int64_t embedded = 0;  // Categories, in all.
  bool is_in_order = false;
  bool is_skewed = false;  // Its amounts have a long tail upwards.
};

struct DefaultSizes {
  int64_t folds = 1;
  int64_t batch_size = 0;
  int64_t epochs = 0;
  int64_t steps_per_epoch = 0;  // 0 for a whole pass.
  int64_t width = 0;
  std::vector<int64_t> bins;
  int64_t splits = 0;
  double most_l1 = 0;
  int64_t trials = 0;
  int64_t ensemble = 0;
};

[[nodiscard]] DefaultSizes default_sizes(const TableOutline& table);

}  // namespace hfta::tuner
