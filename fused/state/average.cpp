#include "fused/state/average.h"

#include <exception>

namespace hfta::fused {

WeightAverage::WeightAverage(Store& store, std::vector<double> decays, std::vector<UpdateInterval> intervals)
    : store_(store),
      decays_(std::move(decays)),
      intervals_(std::move(intervals)),
      other_(store.spare_plane().copy_(store.plane(Store::kWeights))) {}

void WeightAverage::add(std::span<const int64_t> steps_done) {
  std::vector<double> gains(decays_.size());
  for (size_t slot = 0; slot < gains.size(); ++slot) {
    const UpdateInterval& interval = intervals_[slot];
    const bool is_first = steps_done[slot] < std::min(interval.steps, interval.steps_per_epoch);
    if (interval.is_due(steps_done[slot])) gains[slot] = is_first ? 1 : 1 - decays_[slot];
  }
  other_.lerp_(store_.plane(Store::kWeights), gains_.try_emplace(gains, gains).first->second.like(other_));
}

WeightAverage::InPlace::InPlace(WeightAverage* average) : average_(average) {
  if (average_ != nullptr && average_->users_++ == 0) average_->swap();
}

// An array that has thrown is of no further use, and its device may be lost.
WeightAverage::InPlace::~InPlace() {  // NOLINT(bugprone-exception-escape): the same calls have just worked.
  if (average_ != nullptr && --average_->users_ == 0 && std::uncaught_exceptions() == 0) average_->swap();
}

StateView WeightAverage::state_of(size_t weight) const {
  return {"unaveraged", store_.part_of(other_, weight), [this](int64_t slot) { return decays_[slot] > 0; }};
}

void WeightAverage::swap() {
  if (!spare_row_.defined()) spare_row_ = other_.new_empty({other_.size(1)});
  for (int64_t slot = 0; slot < store_.width(); ++slot) {
    if (decays_[slot] == 0) continue;
    const at::Tensor own = store_.plane(Store::kWeights)[slot];
    spare_row_.copy_(own);
    own.copy_(other_[slot]);
    other_[slot].copy_(spare_row_);
  }
}

}  // namespace hfta::fused
