#include "fused/state/loss_log.h"

#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

#include "fused/core/device.h"

namespace hfta::fused {

LossLog::LossLog(int64_t width) : totals_{at::zeros({width}, at::kDouble), at::zeros({width}, at::kLong)} {}

void LossLog::record(const at::Tensor& losses) {
  constexpr int64_t kMostWaitingLosses = 1 << 18, kMostWaitingSteps = 4096;
  if (losses.is_cpu()) {
    waiting_ = losses;
    return;
  }
  if (!next_.defined()) {
    const int64_t width = losses.size(0);
    waiting_ = losses.new_empty({std::clamp<int64_t>(kMostWaitingLosses / width, 1, kMostWaitingSteps), width});
    next_ = losses.new_zeros({1}, at::kLong);
  }
  waiting_.index_copy_(0, next_, losses.unsqueeze(0));
  next_.add_(1);
}

void LossLog::count_step(int64_t rows) {
  if (waiting_.is_cpu()) return add(std::exchange(waiting_, {}), rows);
  rows_of_waiting_.push_back(rows);
  if (first_ + std::ssize(rows_of_waiting_) == waiting_.size(0)) std::ignore = totals();
}

void LossLog::add(const at::Tensor& losses, int64_t rows) {
  const at::Tensor numbers = losses.scalar_type() == at::kFloat ? losses : losses.to(at::kDouble);
  for (int64_t slot = 0; slot < numbers.numel(); ++slot) {
    const double loss =
        numbers.scalar_type() == at::kFloat ? numbers.accessor<float, 1>()[slot] : numbers.accessor<double, 1>()[slot];
    if (std::isnan(loss)) continue;
    totals_.sums.data_ptr<double>()[slot] += static_cast<double>(rows) * loss;
    totals_.rows.data_ptr<int64_t>()[slot] += rows;
  }
}

const LossLog::Totals& LossLog::totals() {
  const int64_t steps = std::ssize(rows_of_waiting_);
  if (steps == 0) return totals_;
  const at::Tensor whole = compiles_each_offset(waiting_.device()) ? waiting_.cpu() : waiting_;
  const at::Tensor losses = whole.narrow(0, first_, steps).cpu();
  for (int64_t step = 0; step < steps; ++step) add(losses[step], rows_of_waiting_[step]);
  rows_of_waiting_.clear();
  first_ = (first_ + steps) % waiting_.size(0);
  if (first_ == 0) next_.zero_();
  return totals_;
}

}  // namespace hfta::fused
