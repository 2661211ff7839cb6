#include "tuner/data/batches.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "tuner/data/core/shuffle.h"
#include "tuner/data/core/staging.h"

namespace hfta::tuner {
namespace {

// A block is small enough to stay in the cache beside an array's weights, and large enough to amortise a gather.
constexpr int64_t kValuesPerBlock = 16384;
// On a GPU it is larger, so that launching the gather costs little beside the steps.
constexpr int64_t kValuesPerBlockOnGpu = int64_t{1} << 21;

// On a CPU, shuffled rows are far apart in memory, so each is asked for while an earlier one is copied.
at::Tensor select(const at::Tensor& all, const at::Tensor& index) {
  if (!all.is_cpu() || !all.is_contiguous() || all.numel() == 0) return all.index_select(0, index);
  constexpr int64_t kAhead = 2, kLineBytes = 64, kMostFetched = 4096;
  std::vector<int64_t> sizes = all.sizes().vec();
  sizes[0] = index.numel();
  at::Tensor some = at::empty(sizes, all.options());
  const int64_t bytes = static_cast<int64_t>(all.nbytes()) / all.size(0);
  const auto* const rows = index.const_data_ptr<int64_t>();
  const auto* const from = static_cast<const std::byte*>(all.const_data_ptr());
  auto* const to = static_cast<std::byte*>(some.data_ptr());
  for (int64_t i = 0; i < sizes[0]; ++i) {
    for (int64_t at = 0; i + kAhead < sizes[0] && at < std::min(bytes, kMostFetched); at += kLineBytes) {
      __builtin_prefetch(from + rows[i + kAhead] * bytes + at, 0, 2);
    }
    std::copy_n(from + rows[i] * bytes, bytes, to + i * bytes);
  }
  return some;
}

Rows select(const Rows& rows, const at::Tensor& index) {
  return {.features = select(rows.features, index), .targets = select(rows.targets, index)};
}

// Applies the preparation of `rows` to `some`, a subset of them.
Batch prepared(const Rows& rows, const Rows& some, const Draws& draws) {
  return rows.prepare ? rows.prepare(some.features, some.targets, draws) : Batch{some.features, some.targets};
}

// The full size, and that of any smaller last batch.
std::vector<int64_t> batch_sizes(int64_t rows, int64_t batch_size) {
  std::vector<int64_t> sizes;
  if (rows >= batch_size) sizes.push_back(batch_size);
  if (rows % batch_size != 0) sizes.push_back(rows % batch_size);
  return sizes;
}

// Ends early at the last row.
Batch slice(const Batch& rows, int64_t first, int64_t count) {
  const at::AutoDispatchBelowADInplaceOrView untracked;  // Autograd need not follow views that nobody writes to.
  Batch part(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) part[i] = rows[i].slice(0, first, first + count);
  return part;
}

}  // namespace

TrainingBatches::TrainingBatches(Rows rows, const BatchSettings& settings)
    : rows_(std::move(rows)), seed_(settings.seed), batch_size_(std::min(settings.batch_size, rows_.size())) {
  if (batch_size_ < 1 || settings.steps_per_epoch < 0) {
    throw std::invalid_argument(fmt::format("cannot make {} batches of {} from {} rows", settings.steps_per_epoch,
                                            settings.batch_size, rows_.size()));
  }
  rows_per_pass_ = rows_.size() - (rows_.prepare && rows_.size() % batch_size_ == 1 ? 1 : 0);
  steps_per_pass_ = (rows_per_pass_ + batch_size_ - 1) / batch_size_;
  steps_per_epoch_ = settings.steps_per_epoch > 0 ? settings.steps_per_epoch : steps_per_pass_;
  const c10::Device device = settings.prefetch_to.value_or(rows_.features.device());
  const int64_t values_per_batch = batch_size_ * (rows_.features.numel() / rows_.features.size(0));
  steps_per_block_ =
      std::max<int64_t>(1, (device.is_cpu() ? kValuesPerBlock : kValuesPerBlockOnGpu) / values_per_batch);
  if (fused::compiles_each_offset(device)) steps_per_block_ = 1;
  if (settings.prefetch_to) prefetcher_ = std::make_unique<Prefetcher>(rows_, *settings.prefetch_to);
}

std::vector<int64_t> TrainingBatches::sizes() const { return batch_sizes(rows_per_pass_, batch_size_); }

Batch TrainingBatches::at(int64_t epoch, int64_t step) {
  const int64_t position = epoch * steps_per_epoch_ + step;
  const int64_t step_in_pass = position % steps_per_pass_;
  gather({position / steps_per_pass_, step_in_pass / steps_per_block_});
  return slice(gathered_, step_in_pass % steps_per_block_ * batch_size_, batch_size_);
}

// Into new tensors each time, so that earlier batches stay valid.
void TrainingBatches::gather(const Block& block) {
  if (block == block_) return;
  const auto [pass, number] = block;
  Rows stored;
  if (prefetcher_) {
    if (block != requested_) request(block);
    stored = prefetcher_->take();
    request((number + 1) * steps_per_block_ < steps_per_pass_ ? Block(pass, number + 1) : Block(pass + 1, 0));
  } else if (fused::compiles_each_offset(rows_.features.device())) {
    stored = select(rows_, send_to(rows_.features.device(), indices_of(block)));
  } else {
    const std::span<const int64_t> indices = indices_of(block);
    if (!block_ || block_->first != block.first) order_on_device_ = send_to(rows_.features.device(), order_);
    stored = select(rows_, order_on_device_.narrow(0, indices.data() - order_.data(), std::ssize(indices)));
  }
  gathered_ = prepared(rows_, stored,
                       {.pass_key = search::derive(search::derive(seed_, "draws"), pass),
                        .first = number * steps_per_block_ * batch_size_,
                        .for_training = true});
  block_ = block;
}

std::span<const int64_t> TrainingBatches::indices_of(const Block& block) {
  const auto [pass, number] = block;
  if (std::exchange(ordered_pass_, pass) != pass) {
    order_ = shuffled(rows_.size(), seed_, "batches", pass);
    for (int64_t& row : order_) row = rows_.index_of(row);
  }
  const int64_t block_rows = steps_per_block_ * batch_size_;
  const int64_t first = number * block_rows;
  return std::span(order_).subspan(first, std::min(block_rows, rows_per_pass_ - first));
}

void TrainingBatches::request(const Block& block) {
  const std::span<const int64_t> indices = indices_of(block);
  prefetcher_->request({indices.begin(), indices.end()});
  requested_ = block;
}

EvaluationBatches::EvaluationBatches(Rows rows, int64_t batch_size, std::optional<c10::Device> prefetch_to)
    : rows_(std::move(rows)), batch_size_(batch_size) {
  if (prefetch_to) prefetcher_ = std::make_unique<Prefetcher>(rows_, *prefetch_to);
}

std::vector<int64_t> EvaluationBatches::sizes() const { return batch_sizes(rows_.size(), batch_size_); }

Batch EvaluationBatches::at(int64_t /*epoch*/, int64_t index) {
  const Draws draws{.first = index * batch_size_};
  if (prefetcher_) {
    if (index != requested_) request(index);
    const Rows stored = prefetcher_->take();
    request((index + 1) % steps_per_epoch());
    return prepared(rows_, stored, draws);
  }
  if (rows_.chosen) return prepared(rows_, select(rows_, send_to(rows_.features.device(), indices_of(index))), draws);
  const Batch views = slice({rows_.features, rows_.targets}, draws.first, batch_size_);
  return prepared(rows_, {views[0], views[1]}, draws);
}

std::vector<int64_t> EvaluationBatches::indices_of(int64_t index) const {
  std::vector<int64_t> indices(std::min(batch_size_, rows_.size() - index * batch_size_));
  for (int64_t row = index * batch_size_; int64_t& stored : indices) stored = rows_.index_of(row++);
  return indices;
}

void EvaluationBatches::request(int64_t index) {
  prefetcher_->request(indices_of(index));
  requested_ = index;
}

Batch LoadedBatches::at(int64_t epoch, int64_t step) {
  Batch batch = loader_->at(epoch * steps_per_epoch() + step);
  if (device_.is_cpu()) return batch;
  for (at::Tensor& tensor : batch) {
    const at::Tensor staged = staging_tensor(tensor.sizes(), tensor.scalar_type(), device_).copy_(tensor);
    tensor = staged.to(device_, staged.scalar_type(), /*non_blocking=*/fused::pins_for(device_));
  }
  return batch;
}

int64_t usual_scoring_rows(const Rows& rows) {
  if (rows.scored_at_once > 0) return rows.scored_at_once;
  // Small batches stay in the cache, but each size of batch is captured for each model, so a few rows go in one.
  constexpr int64_t kUsualRows = 256;
  return rows.size() <= 2 * kUsualRows ? 2 * kUsualRows : kUsualRows;
}

Batch example_batch(const Rows& rows, int64_t count, int64_t variant) {
  const std::vector<int64_t> order = shuffled(rows.size(), 0, "examples", variant);
  std::vector<int64_t> indices(count);
  for (size_t i = 0; i < indices.size(); ++i) indices[i] = rows.index_of(order[i % order.size()]);
  return prepared(rows, select(rows, send_to(rows.features.device(), indices)),
                  {.pass_key = search::derive(0, variant)});
}

Batch blank_batch(const TaskShape& shape, int64_t count) {
  return {at::zeros({count, shape.inputs()}, at::kFloat),
          shape.kind == TaskKind::kClassification ? at::zeros({count}, at::kLong) : at::zeros({count, 1}, at::kFloat)};
}

}  // namespace hfta::tuner
