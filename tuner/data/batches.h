#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <vector>

#include "tuner/data/dataset.h"

namespace hfta::tuner {

using Batch = std::vector<at::Tensor>;  // {features, targets}, contiguous. Nobody may write to them.

struct BatchSettings {
  uint64_t seed = 0;            // The sweep's.
  int64_t batch_size = 32;      // More than there are rows means all of them.
  int64_t steps_per_epoch = 0;  // 0 makes an epoch one pass over the rows.
};

// Training batches: pass after pass over the rows, each in a new order and ending in a partial batch if rows are left.
// An epoch starts where the last one ended, so short epochs go on through the rows. A batch depends only on the rows,
// the settings and its position, never on which batches were asked for before.
// Cheap to make. Give each thread its own; they can share the rows.
class TrainingBatches {
 public:
  TrainingBatches(Rows rows, const BatchSettings& settings);

  [[nodiscard]] int64_t steps_per_epoch() const { return steps_per_epoch_; }

  // Every number of rows that a batch can have, the usual one first.
  [[nodiscard]] std::vector<int64_t> sizes() const;

  // Both count from 0. Any order works; in rising order a call takes a few microseconds.
  [[nodiscard]] Batch at(int64_t epoch, int64_t step);

 private:
  void gather(int64_t pass, int64_t block);

  Rows rows_;
  uint64_t seed_;
  int64_t batch_size_;
  int64_t steps_per_pass_;
  int64_t steps_per_epoch_;
  int64_t steps_per_block_;

  // Rows are copied into their shuffled order a block of steps at a time, and a batch is a view of the block.
  int64_t pass_ = -1;
  int64_t block_ = -1;
  std::vector<int64_t> order_;
  Rows gathered_;
};

// All the rows in order, as views of at most `batch_size` rows. Empty if there are no rows.
[[nodiscard]] std::vector<Batch> evaluation_batches(const Rows& rows, int64_t batch_size = 256);

// A new batch of `count` of the rows, for fused::Examples. Each variant draws others. Rows repeat if there are too few.
[[nodiscard]] Batch example_batch(const Rows& rows, int64_t count, int64_t variant);

}  // namespace hfta::tuner
