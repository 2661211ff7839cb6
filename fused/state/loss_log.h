#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace hfta::fused {

// Sums each slot's training loss, on the host and in float64. An accelerator's losses wait in its memory until the sums
// are asked for, so that a step need not wait for it.
class LossLog {
 public:
  explicit LossLog(int64_t width);

  // The device's part of a step, which may be replayed. `losses` is [width].
  void record(const at::Tensor& losses);
  // The host's part, which follows it.
  void count_step(int64_t rows);

  // These two are [width], and may be written to. A loss that is NaN, as the mean of a batch with no labels is, is in
  // neither.
  struct Totals {
    at::Tensor sums;  // Float64. Each loss times its batch's rows.
    at::Tensor rows;  // Int64.
  };
  [[nodiscard]] const Totals& totals();

 private:
  void add(const at::Tensor& losses, int64_t rows);

  Totals totals_;
  at::Tensor waiting_;  // [steps, width] on an accelerator. On a CPU, the one step that has yet to be counted.
  at::Tensor next_;     // Where in that an accelerator's next step goes.
  int64_t first_ = 0;   // Of the steps there that are not in the totals.
  std::vector<int64_t> rows_of_waiting_;
};

}  // namespace hfta::fused
