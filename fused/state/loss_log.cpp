#include "fused/state/loss_log.h"

#include <ATen/ops/zeros.h>

#include <algorithm>
#include <cmath>

namespace hfta::fused {

LossLog::LossLog(int64_t width) : totals_{at::zeros({width}, at::kDouble), at::zeros({width}, at::kLong)} {}

void LossLog::record(const at::Tensor& losses) {
  constexpr int64_t kMostWaitingLosses = 1 << 18, kMostWaitingSteps = 4096;
  if (losses.is_cpu()) {
    waiting_ = losses.detach().unsqueeze(0);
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
  rows_of_waiting_.push_back(rows);
  if (first_ + std::ssize(rows_of_waiting_) == waiting_.size(0)) std::ignore = totals();
}

const LossLog::Totals& LossLog::totals() {
  const int64_t steps = std::ssize(rows_of_waiting_);
  if (steps == 0) return totals_;
  const at::Tensor losses = (next_.defined() ? waiting_.narrow(0, first_, steps).cpu() : waiting_).to(at::kDouble);
  const auto loss_at = losses.accessor<double, 2>();
  auto sums = totals_.sums.accessor<double, 1>();
  auto rows = totals_.rows.accessor<int64_t, 1>();
  for (int64_t step = 0; step < steps; ++step) {
    for (int64_t slot = 0; slot < losses.size(1); ++slot) {
      if (std::isnan(loss_at[step][slot])) continue;
      sums[slot] += static_cast<double>(rows_of_waiting_[step]) * loss_at[step][slot];
      rows[slot] += rows_of_waiting_[step];
    }
  }
  rows_of_waiting_.clear();
  first_ = (first_ + steps) % waiting_.size(0);
  if (first_ == 0 && next_.defined()) next_.zero_();
  return totals_;
}

}  // namespace hfta::fused
