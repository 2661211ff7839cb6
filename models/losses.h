#pragma once

#include <ATen/core/Tensor.h>

namespace hfta::models {

// Each is a mean over the rows, with no dimensions.

// logits are [rows, classes], and labels are [rows] of int64. With `class_weights`, the mean is weighted by them.
[[nodiscard]] at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& labels, double label_smoothing = 0,
                                       const std::optional<at::Tensor>& class_weights = {});
// On a CPU it is float64, so that it tells the exact count of right answers. Not every device has that type.
[[nodiscard]] at::Tensor accuracy(const at::Tensor& logits, const at::Tensor& labels);

// Both are [rows, 1].
[[nodiscard]] at::Tensor squared_error(const at::Tensor& predictions, const at::Tensor& targets);
[[nodiscard]] at::Tensor absolute_error(const at::Tensor& predictions, const at::Tensor& targets);

// How far two samples of equal size, [rows, ...], are from having one distribution: 2 E|x - y| - E|x - x'| - E|y - y'|,
// where a distance is the root of the mean squared difference. With two rows or more the estimate is unbiased, so it
// is 0 on average for equal distributions, and can be a little below.
[[nodiscard]] at::Tensor energy_distance(const at::Tensor& xs, const at::Tensor& ys);

}  // namespace hfta::models
