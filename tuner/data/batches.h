#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "tuner/data/batch_source.h"
#include "tuner/data/dataset.h"
#include "tuner/data/prefetcher.h"

namespace hfta::tuner {

struct BatchSettings {
  uint64_t seed = 0;            // The sweep's.
  int64_t batch_size = 32;      // More than there are rows means all of them.
  int64_t steps_per_epoch = 0;  // 0 makes an epoch one pass over the rows.
  // Brings the batches to this device from rows on the host. Otherwise they are where the rows are.
  std::optional<c10::Device> prefetch_to;
};

// Training batches from rows in memory. Each pass over the rows has a new order, and ends in a smaller batch if rows
// are left. For rows with a Preparation, a last batch of one row is dropped, since batch norm fails on it. An epoch
// starts where the last one ended, so short epochs still reach every row. Cheap to make, and several can share the
// rows.
class TrainingBatches final : public BatchSource {
 public:
  TrainingBatches(Rows rows, const BatchSettings& settings);

  [[nodiscard]] int64_t steps_per_epoch() const override { return steps_per_epoch_; }
  [[nodiscard]] std::vector<int64_t> sizes() const override;
  // In rising order a call takes a few microseconds, and waits for no GPU.
  [[nodiscard]] Batch at(int64_t epoch, int64_t step) override;

 private:
  using Block = std::pair<int64_t, int64_t>;  // A pass, and a block in it.

  void gather(const Block& block);
  // The block's rows, as a part of `order_`.
  [[nodiscard]] std::span<const int64_t> indices_of(const Block& block);
  void request(const Block& block);

  Rows rows_;
  uint64_t seed_;
  int64_t batch_size_;
  int64_t rows_per_pass_;
  int64_t steps_per_pass_;
  int64_t steps_per_epoch_;
  int64_t steps_per_block_;

  // Rows are copied into their shuffled order a block of steps at a time, and a batch is a view of the block.
  std::optional<Block> block_;
  Batch gathered_;
  int64_t ordered_pass_ = -1;
  std::vector<int64_t> order_;
  at::Tensor order_on_device_;  // Without a prefetcher.
  std::unique_ptr<Prefetcher> prefetcher_;
  std::optional<Block> requested_;
};

// All the rows in order, in batches of at most `batch_size`. Their random keys are the same in every call and sweep.
class EvaluationBatches final : public BatchSource {
 public:
  EvaluationBatches(Rows rows, int64_t batch_size, std::optional<c10::Device> prefetch_to = std::nullopt);

  [[nodiscard]] int64_t steps_per_epoch() const override { return (rows_.size() + batch_size_ - 1) / batch_size_; }
  [[nodiscard]] std::vector<int64_t> sizes() const override;
  // Every epoch has the same batches. Each call prefetches the next batch, and the last one the first.
  [[nodiscard]] Batch at(int64_t epoch, int64_t index) override;

 private:
  [[nodiscard]] std::vector<int64_t> indices_of(int64_t index) const;
  void request(int64_t index);

  Rows rows_;
  int64_t batch_size_;
  std::unique_ptr<Prefetcher> prefetcher_;
  int64_t requested_ = -1;
};

// A client's own batches, brought to a device. Those to score on are asked for as of epoch 0.
class LoadedBatches final : public BatchSource {
 public:
  LoadedBatches(std::shared_ptr<const Loader> loader, c10::Device device)
      : loader_(std::move(loader)), device_(device) {}

  [[nodiscard]] int64_t steps_per_epoch() const override { return loader_->steps_per_epoch; }
  [[nodiscard]] std::vector<int64_t> sizes() const override { return {loader_->usual_rows()}; }
  [[nodiscard]] Batch at(int64_t epoch, int64_t step) override;

 private:
  std::shared_ptr<const Loader> loader_;
  c10::Device device_;
};

// The size of a batch of validation or test rows.
[[nodiscard]] int64_t usual_scoring_rows(const Rows& rows);

// A new batch of `count` rows, for fused::Examples. Each variant has other rows. Rows repeat if there are too few.
[[nodiscard]] Batch example_batch(const Rows& rows, int64_t count, int64_t variant);

// A new batch of zeros on the CPU, like one of `count` rows of a table of this shape.
[[nodiscard]] Batch blank_batch(const TaskShape& shape, int64_t count);

}  // namespace hfta::tuner
