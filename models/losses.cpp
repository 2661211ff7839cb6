#include "models/losses.h"

#include <ATen/core/Reduction.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/l1_loss.h>
#include <ATen/ops/mse_loss.h>

#include <algorithm>

namespace hfta::models {
namespace {

// The sum over every pair of a row of `a` and a row of `b`. Both are float64, since the squares nearly cancel.
at::Tensor summed_distances(const at::Tensor& a, const at::Tensor& b) {
  const at::Tensor products = a.mm(b.t());
  const at::Tensor of_a = a.mul(a).sum(1, /*keepdim=*/true);
  const at::Tensor squares = of_a.add(b.mul(b).sum(1)).sub(products.mul(2));
  return squares.relu().div(a.size(1)).sqrt().sum();
}

}  // namespace

at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& labels, double label_smoothing,
                         const std::optional<at::Tensor>& class_weights) {
  return at::cross_entropy_loss(logits, labels, class_weights, at::Reduction::Mean, /*ignore_index=*/-100,
                                label_smoothing);
}

at::Tensor accuracy(const at::Tensor& logits, const at::Tensor& labels) {
  return logits.argmax(1).eq(labels).mean(logits.is_cpu() ? at::kDouble : at::kFloat);
}

at::Tensor squared_error(const at::Tensor& predictions, const at::Tensor& targets) {
  return at::mse_loss(predictions, targets);
}

at::Tensor absolute_error(const at::Tensor& predictions, const at::Tensor& targets) {
  return at::l1_loss(predictions, targets);
}

at::Tensor energy_distance(const at::Tensor& xs, const at::Tensor& ys) {
  const at::Tensor x = xs.flatten(1).to(at::kDouble);
  const at::Tensor y = ys.flatten(1).to(at::kDouble);
  const int64_t rows = x.size(0);
  const at::Tensor between = summed_distances(x, y).mul(2).div(rows * rows);
  const at::Tensor among_x = summed_distances(x, x);
  return between.sub(among_x.add(summed_distances(y, y)).div(std::max<int64_t>(1, rows * (rows - 1))));
}

}  // namespace hfta::models
