#include "fused/state/accumulator.h"

#include <algorithm>

namespace hfta::fused {
namespace {

std::vector<double> shares_of(std::span<const UpdateInterval> intervals) {
  std::vector<double> shares;
  for (const UpdateInterval& interval : intervals) shares.push_back(1 / static_cast<double>(interval.steps));
  return shares;
}

}  // namespace

Accumulator::Accumulator(Store& store, std::vector<UpdateInterval> intervals)
    : store_(store), intervals_(std::move(intervals)), shares_(shares_of(intervals_)), sums_(store.spare_plane()) {}

bool Accumulator::add(std::span<const int64_t> steps_done) {
  const at::Tensor& gradients = store_.plane(Store::kGradients);
  const at::Tensor scales = store_.counters().loss_scales[0].unsqueeze(1);
  sums_.addcmul_(gradients, shares_.like(sums_).div(scales));
  std::vector<bool> is_due(store_.width());
  for (size_t slot = 0; slot < is_due.size(); ++slot) is_due[slot] = intervals_[slot].is_due(steps_done[slot]);
  const int64_t due = std::count(is_due.begin(), is_due.end(), true);
  if (due == 0) return false;

  gradients.copy_(sums_).mul_(scales);
  for (int64_t slot = 0; slot < store_.width(); ++slot) {
    if (is_due[slot] && due < store_.width()) sums_[slot].zero_();
    for (size_t weight = 0; weight < store_.infos().size(); ++weight) {
      if (store_.infos()[weight].phase < 0) continue;
      // An earlier pass may have reached a weight that the last did not.
      if (!store_.has_gradient(weight, slot) && store_.view(Store::kGradients, weight)[slot].any().item<bool>()) {
        store_.note_gradient(weight, slot, true);
      }
      if (!is_due[slot]) store_.note_gradient(weight, slot, false);
    }
  }
  if (due == store_.width()) sums_.zero_();
  return true;
}

StateView Accumulator::state_of(size_t weight) const {
  return {"gradient_sum", store_.part_of(sums_, weight), [this](int64_t slot) { return intervals_[slot].steps > 1; }};
}

}  // namespace hfta::fused
