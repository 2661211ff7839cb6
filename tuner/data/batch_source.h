#pragma once

#include <cstdint>
#include <vector>

#include "tuner/data/core/rows.h"

namespace hfta::tuner {

// The batches that an array trains on, or is scored on. A batch depends only on its position, never on which batches
// were asked for before, so a resumed trial sees the same ones. Use a source from one thread at a time.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  // The number of batches in an epoch.
  [[nodiscard]] virtual int64_t steps_per_epoch() const = 0;

  // Every number of rows that a batch can have, the usual one first. A loader tells only that one.
  [[nodiscard]] virtual std::vector<int64_t> sizes() const = 0;

  // Both count from 0. Any order works, and rising order is fastest. A batch stays valid after later calls.
  [[nodiscard]] virtual Batch at(int64_t epoch, int64_t step) = 0;
};

}  // namespace hfta::tuner
