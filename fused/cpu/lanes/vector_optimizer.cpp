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
  clip_factors_.assign(settings_.size(), 1);
  age_.clear();
}

void VectorOptimizer::compute_coefficients(std::span<const int64_t> age) {
  if (std::ranges::equal(age, age_)) return;
  age_.assign(age.begin(), age.end());
  for (size_t slot = 0; slot < age.size(); ++slot) {
    if (age[slot] < 0) {
      coefficients_[slot] = standing_still();
    } else {
      coefficients_[slot] = coefficients_of(settings_[slot], steps_done_[slot], age[slot]);
      coefficients_[slot][kClip] = clip_factors_[slot];
    }
  }
}

std::optional<cpu::Update> VectorOptimizer::early_update(size_t weight) {
  if (clips_) return std::nullopt;
  compute_coefficients(updates_done(weight));
  for (int64_t& done : updates_done(weight)) ++done;
  updated_early_[weight] = true;
  return kernel_update(store_.start(weight), 0);
}

void VectorOptimizer::finish_step() {
  if (clips_) clip_factors_ = clip_factors();
  int64_t start = 0;  // Neighbouring weights of one age are updated together.
  int64_t end = 0;
  Age age(store_.width());
  for (const size_t weight : weights_) {
    if (updated_early_[weight]) continue;
    for (int64_t slot = 0; slot < store_.width(); ++slot) {
      age[slot] = store_.has_gradient(weight, slot) ? updates_done(weight)[slot]++ : -1;
    }
    if (std::ranges::max(age) < 0) continue;
    if (age != age_ || store_.start(weight) != end) {
      update(start, end);
      start = store_.start(weight);
      compute_coefficients(age);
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
  std::vector<double> factors(settings_.size());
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
    if (!in_lanes && age_[slot] < 0) continue;
    cpu::apply_update(simd_, kernel_update(start, slot), 0, (end - start) / (in_lanes ? 1 : simd_.lanes()),
                      floats_at(store_, Store::kGradients, slot, start));
  }
}

}  // namespace hfta::fused
