#pragma once

#include <ATen/core/Tensor.h>

#include <span>
#include <vector>

namespace hfta::tuner {

// Greedy ensemble selection (Caruana et al., 2004). It picks `size` times, with replacement, the candidate that
// most lowers the loss of the picks' mean: the log loss of classes, or the squared error of amounts. Gives each one's
// count. The candidates and `truth` are as for `score_predictions`. One that is not finite is never picked.
[[nodiscard]] std::vector<int64_t> pick_ensemble(std::span<const at::Tensor> candidates, const at::Tensor& truth,
                                                 int64_t size);

}  // namespace hfta::tuner
