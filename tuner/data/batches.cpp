#include "tuner/data/batches.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>
#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <stdexcept>

#include "tuner/data/shuffle.h"

namespace hfta::tuner {
namespace {

// Few enough to stay in the cache beside an array's weights, and enough to spread the cost of a gather.
constexpr int64_t kValuesPerBlock = 16384;

Rows select(const Rows& rows, std::span<const int64_t> indices) {
  at::Tensor index = at::empty({std::ssize(indices)}, at::kLong);
  std::ranges::copy(indices, index.data_ptr<int64_t>());
  index = index.to(rows.features.device());
  return {.features = rows.features.index_select(0, index), .targets = rows.targets.index_select(0, index)};
}

// Ends early at the last row.
Batch slice(const Rows& rows, int64_t first, int64_t count) {
  const at::AutoDispatchBelowADInplaceOrView untracked;  // Autograd need not follow views that nobody writes to.
  return {rows.features.slice(0, first, first + count), rows.targets.slice(0, first, first + count)};
}

}  // namespace

TrainingBatches::TrainingBatches(Rows rows, const BatchSettings& settings)
    : rows_(std::move(rows)), seed_(settings.seed), batch_size_(std::min(settings.batch_size, rows_.size())) {
  if (batch_size_ < 1 || settings.steps_per_epoch < 0) {
    throw std::invalid_argument(fmt::format("cannot make {} batches of {} from {} rows", settings.steps_per_epoch,
                                            settings.batch_size, rows_.size()));
  }
  steps_per_pass_ = (rows_.size() + batch_size_ - 1) / batch_size_;
  steps_per_epoch_ = settings.steps_per_epoch > 0 ? settings.steps_per_epoch : steps_per_pass_;
  steps_per_block_ = std::max<int64_t>(1, kValuesPerBlock / (batch_size_ * rows_.features.size(1)));
}

std::vector<int64_t> TrainingBatches::sizes() const {
  const int64_t rest = rows_.size() % batch_size_;
  return rest == 0 ? std::vector{batch_size_} : std::vector{batch_size_, rest};
}

Batch TrainingBatches::at(int64_t epoch, int64_t step) {
  const int64_t position = epoch * steps_per_epoch_ + step;
  const int64_t step_in_pass = position % steps_per_pass_;
  gather(position / steps_per_pass_, step_in_pass / steps_per_block_);
  return slice(gathered_, step_in_pass % steps_per_block_ * batch_size_, batch_size_);
}

void TrainingBatches::gather(int64_t pass, int64_t block) {
  if (pass == pass_ && block == block_) return;
  if (pass != pass_) order_ = shuffled(rows_.size(), seed_, "batches", pass);
  const int64_t block_rows = steps_per_block_ * batch_size_;
  const int64_t first = block * block_rows;
  // New tensors each time, so that earlier batches stay valid.
  gathered_ = select(rows_, std::span(order_).subspan(first, std::min(block_rows, rows_.size() - first)));
  pass_ = pass;
  block_ = block;
}

std::vector<Batch> evaluation_batches(const Rows& rows, int64_t batch_size) {
  std::vector<Batch> batches;
  for (int64_t first = 0; first < rows.size(); first += batch_size) batches.push_back(slice(rows, first, batch_size));
  return batches;
}

Batch example_batch(const Rows& rows, int64_t count, int64_t variant) {
  const std::vector<int64_t> order = shuffled(rows.size(), 0, "examples", variant);
  std::vector<int64_t> indices(count);
  for (size_t i = 0; i < indices.size(); ++i) indices[i] = order[i % order.size()];
  const Rows chosen = select(rows, indices);
  return {chosen.features, chosen.targets};
}

}  // namespace hfta::tuner
