#include "models/losses.h"

#include <ATen/core/Reduction.h>
#include <ATen/ops/cross_entropy_loss.h>
#include <ATen/ops/l1_loss.h>
#include <ATen/ops/mse_loss.h>

namespace hfta::models {

at::Tensor cross_entropy(const at::Tensor& logits, const at::Tensor& labels, double label_smoothing) {
  return at::cross_entropy_loss(logits, labels, {}, at::Reduction::Mean, /*ignore_index=*/-100, label_smoothing);
}

at::Tensor accuracy(const at::Tensor& logits, const at::Tensor& labels) {
  return logits.argmax(1).eq(labels).mean(at::kDouble);
}

at::Tensor squared_error(const at::Tensor& predictions, const at::Tensor& targets) {
  return at::mse_loss(predictions, targets);
}

at::Tensor absolute_error(const at::Tensor& predictions, const at::Tensor& targets) {
  return at::l1_loss(predictions, targets);
}

}  // namespace hfta::models
