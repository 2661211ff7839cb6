#include "tuner/task/ensemble.h"

#include <ATen/ops/stack.h>
#include <ATen/ops/zeros_like.h>

#include <limits>

namespace hfta::tuner {

std::vector<int64_t> pick_ensemble(std::span<const at::Tensor> candidates, const at::Tensor& truth, int64_t size) {
  const bool classifies = candidates.front().size(1) > 1;
  std::vector<at::Tensor> each;  // The true class's probability, or the error. Both average as predictions do.
  for (const at::Tensor& one : candidates) {
    each.push_back(classifies ? one.gather(1, truth.to(at::kLong).unsqueeze(1)).squeeze(1) : one.squeeze(1).sub(truth));
  }
  const at::Tensor all = at::stack(each);
  at::Tensor sum = at::zeros_like(each.front());
  std::vector<int64_t> counts(candidates.size());
  for (int64_t pick = 0; pick < size; ++pick) {
    const at::Tensor sums = all.add(sum);
    const at::Tensor losses = classifies ? sums.clamp_min(1e-300).log().neg().mean(1) : sums.square().mean(1);
    const auto best = losses.nan_to_num(std::numeric_limits<double>::infinity()).argmin().item<int64_t>();
    ++counts[best];
    sum = sums[best];
  }
  return counts;
}

}  // namespace hfta::tuner
