#include "fused/cpu/lanes/vector_optimizer.h"

#include <algorithm>
#include <cmath>

namespace hfta::fused {
namespace {

// Under every formula, these change nothing when the gradient is zero.
Coefficients<double> standing_still() {
  Coefficients<double> still{};
  still[kShrink] = still[kEps] = still[kKeepFirst] = still[kKeepSecond] = 1;
  return still;
}

float* floats_at(const Store& store, Store::Plane plane, int64_t slot, int64_t index) {
  const at::Tensor& tensor = store.plane(plane);
  return tensor.data_ptr<float>() + slot * tensor.stride(0) + index * tensor.stride(1);
}

}  // namespace

VectorOptimizer::VectorOptimizer(Store& store, OptimizerOptions options, cpu::Simd simd)
    : FormulaOptimizer(store, std::move(options)), simd_(simd), coefficients_(store.width()) {
  static_assert(Store::kAlignment % cpu::kMostLanes == 0);
  for (size_t weight = 0; weight < store.infos().size(); ++weight) {
    if (store.infos()[weight].phase == phase_) weights_.push_back(weight);
  }
}

void VectorOptimizer::begin_step(std::span<const int64_t> steps_done) {
  steps_done_ = steps_done;
  updated_early_.assign(store_.infos().size(), false);
  clip_factors_.assign(store_.width(), 1);
  stages_.clear();
}

void VectorOptimizer::advance(size_t weight, bool in_all) {
  const int64_t width = store_.width();
  int64_t* const updates = store_.counters().updates.data_ptr<int64_t>() + weight * width;
  next_.resize(width);
  for (int64_t slot = 0; slot < width; ++slot) {
    next_[slot] = {in_all || store_.has_gradient(weight, slot) ? updates[slot]++ : -1,
                   group_of_[weight * width + slot]};
  }
}

void VectorOptimizer::compute_coefficients() {
  if (next_ == stages_) return;
  stages_ = next_;
  for (size_t slot = 0; slot < stages_.size(); ++slot) {
    const auto [updates, group] = stages_[slot];
    if (updates < 0) {
      coefficients_[slot] = standing_still();
    } else {
      coefficients_[slot] = coefficients_of(settings_[group * store_.width() + slot], steps_done_[slot], updates);
      coefficients_[slot][kClip] = clip_factors_[slot];
    }
  }
}

std::optional<cpu::Update> VectorOptimizer::early_update(size_t weight) {
  if (clips_) return std::nullopt;
  advance(weight, /*in_all=*/true);
  compute_coefficients();
  updated_early_[weight] = true;
  return kernel_update(store_.start(weight), 0);
}

void VectorOptimizer::finish_step() {
  if (clips_) clip_factors_ = clip_factors();
  int64_t start = 0;  // Neighbouring weights with the same coefficients are updated together.
  int64_t end = 0;
  for (const size_t weight : weights_) {
    if (updated_early_[weight]) continue;
    advance(weight, /*in_all=*/false);
    if (std::ranges::max(next_, {}, &Stage::updates).updates < 0) continue;
    if (next_ != stages_ || store_.start(weight) != end) {
      update(start, end);
      start = store_.start(weight);
      compute_coefficients();
    }
    end = store_.end(weight);
  }
  update(start, end);
}

std::vector<double> VectorOptimizer::clip_factors() const {
  std::vector<double> squares(std::max(store_.width(), cpu::kMostLanes));
  for (const size_t weight : weights_) {  // A gradient that the backward pass did not reach is zero.
    const int64_t count = store_.infos()[weight].count();
    if (store_.is_interleaved()) {
      cpu::PerLane<double> sums{};
      cpu::add_squares(simd_, floats_at(store_, Store::kGradients, 0, store_.start(weight)), count, sums);
      for (size_t slot = 0; slot < sums.size(); ++slot) squares[slot] += sums[slot];
    } else {
      const at::Tensor gradients = store_.plane(Store::kGradients).narrow(1, store_.start(weight), count);
      const at::Tensor sums = gradients.square().sum(1).to(at::kDouble);
      for (int64_t slot = 0; slot < store_.width(); ++slot) squares[slot] += sums.const_data_ptr<double>()[slot];
    }
  }
  std::vector<double> factors(store_.width());
  for (size_t slot = 0; slot < factors.size(); ++slot)
    factors[slot] = clip_factor(settings_[slot], std::sqrt(squares[slot]));
  return factors;
}

// In the lane layout, for all slots. In rows, for one slot, whose consecutive weights then fill the lanes.
cpu::Update VectorOptimizer::kernel_update(int64_t start, int64_t slot) const {
  cpu::Update update{.weights = floats_at(store_, Store::kWeights, slot, start),
                     .first = floats_at(store_, Store::kFirst, slot, start)};
  float* const second = floats_at(store_, Store::kSecond, slot, start);
  const bool in_lanes = store_.is_interleaved();
  for (int64_t lane = 0; lane < cpu::kMostLanes; ++lane) {
    const int64_t owner = in_lanes && lane < store_.width() ? lane : slot;
    update.lanes_of[static_cast<size_t>(formula(owner))] |= uint64_t{1} << lane;
    if (formula(owner) != Formula::kSgd) update.second = second;
    const Coefficients<double>& source = coefficients_[owner];
    for (size_t i = 0; i < source.size(); ++i) update.coefficients[i][lane] = static_cast<float>(source[i]);
  }
  return update;
}

void VectorOptimizer::update(int64_t start, int64_t end) {
  if (start == end) return;
  const cpu::FlushDenormals flush;
  const bool in_lanes = store_.is_interleaved();
  for (int64_t slot = 0; slot < (in_lanes ? 1 : store_.width()); ++slot) {
    if (!in_lanes && stages_[slot].updates < 0) continue;
    cpu::apply_update(simd_, kernel_update(start, slot), 0, (end - start) / (in_lanes ? 1 : simd_.lanes()),
                      floats_at(store_, Store::kGradients, slot, start));
  }
}

}  // namespace hfta::fused
