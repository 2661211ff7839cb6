#include "fused/optim/optimizer.h"

#include <algorithm>
#include <cmath>

#include "fused/optim/aten_update.h"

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

Optimizer::Optimizer(Store& store, int64_t phase, std::vector<OptimizerSettings> settings)
    : store_(&store),
      settings_(std::move(settings)),
      formula_(formula_of(settings_[0].kind)),
      clips_(std::ranges::any_of(settings_, [](const OptimizerSettings& one) { return one.clip_norm > 0; })),
      updates_done_(store.infos().size(), Age(store.width())),
      coefficients_(store.width()) {
  for (size_t weight = 0; weight < store.infos().size(); ++weight) {
    if (store.infos()[weight].phase == phase) weights_.push_back(weight);
  }
}

void Optimizer::begin_step(std::span<const int64_t> steps_done) {
  steps_done_.assign(steps_done.begin(), steps_done.end());
  updated_early_.assign(updates_done_.size(), false);
  clip_factors_.assign(settings_.size(), 1);
  age_.clear();
}

void Optimizer::compute_coefficients(const Age& age) {
  if (age == age_) return;
  age_ = age;
  for (size_t slot = 0; slot < age.size(); ++slot) {
    if (age[slot] < 0) {
      coefficients_[slot] = standing_still();
    } else {
      coefficients_[slot] = coefficients_of(settings_[slot], steps_done_[slot], age[slot]);
      coefficients_[slot][kClip] = clip_factors_[slot];
    }
  }
}

cpu::Update Optimizer::early_update(size_t weight) {
  compute_coefficients(updates_done_[weight]);
  for (int64_t& done : updates_done_[weight]) ++done;
  updated_early_[weight] = true;
  return kernel_update(store_->start(weight), 0);
}

void Optimizer::finish_step() {
  if (clips_) clip_factors_ = clip_factors();
  int64_t start = 0;  // Neighbouring weights of one age are updated together.
  int64_t end = 0;
  Age age(store_->width());
  for (const size_t weight : weights_) {
    if (updated_early_[weight]) continue;
    for (int64_t slot = 0; slot < store_->width(); ++slot) {
      age[slot] = store_->has_gradient(weight, slot) ? updates_done_[weight][slot]++ : -1;
    }
    if (std::ranges::max(age) < 0) continue;
    if (age != age_ || store_->start(weight) != end) {
      update(start, end);
      start = store_->start(weight);
      compute_coefficients(age);
    }
    end = store_->end(weight);
  }
  update(start, end);
}

std::vector<double> Optimizer::clip_factors() const {
  std::vector<double> squares(std::max(store_->width(), cpu::kMostLanes));
  for (const size_t weight : weights_) {  // A gradient that the backward pass did not reach is zero.
    const int64_t count = store_->infos()[weight].count();
    if (store_->layout() == Layout::kLanes) {
      cpu::PerLane<double> sums{};
      cpu::add_squares(floats_at(*store_, Store::kGradients, 0, store_->start(weight)), count, sums);
      for (size_t slot = 0; slot < sums.size(); ++slot) squares[slot] += sums[slot];
    } else {
      const at::Tensor gradients = store_->plane(Store::kGradients).narrow(1, store_->start(weight), count);
      const at::Tensor sums = gradients.square().sum(1).to(at::kCPU, at::kDouble);
      for (int64_t slot = 0; slot < store_->width(); ++slot) squares[slot] += sums.const_data_ptr<double>()[slot];
    }
  }
  std::vector<double> factors(settings_.size(), 1);
  for (size_t slot = 0; slot < factors.size(); ++slot) {
    const double limit = settings_[slot].clip_norm;
    if (limit > 0) factors[slot] = std::min(limit / (std::sqrt(squares[slot]) + 1e-6), 1.0);  // A NaN stays.
  }
  return factors;
}

// In the lane layout, for all slots. In rows, for one slot, whose consecutive weights then fill the lanes.
cpu::Update Optimizer::kernel_update(int64_t start, int64_t slot) const {
  cpu::Update update{.formula = formula_,
                     .weights = floats_at(*store_, Store::kWeights, slot, start),
                     .first = floats_at(*store_, Store::kFirst, slot, start),
                     .second = floats_at(*store_, Store::kSecond, slot, start)};
  const bool in_lanes = store_->layout() == Layout::kLanes;
  for (int64_t lane = 0; lane < cpu::kMostLanes; ++lane) {
    const Coefficients<double>& source = coefficients_[in_lanes && lane < store_->width() ? lane : slot];
    for (size_t i = 0; i < source.size(); ++i) update.coefficients[i][lane] = static_cast<float>(source[i]);
  }
  return update;
}

void Optimizer::update(int64_t start, int64_t end) {
  if (start == end) return;
  const at::Tensor& weights = store_->plane(Store::kWeights);
  if (!weights.is_cpu() || weights.scalar_type() != at::kFloat) {
    const auto part = [&](Store::Plane plane) { return store_->plane(plane).slice(1, start, end); };
    aten_update(formula_, coefficients_, part(Store::kWeights), part(Store::kGradients), part(Store::kFirst),
                part(Store::kSecond));
    return;
  }
  const cpu::FlushDenormals flush;
  const bool in_lanes = store_->layout() == Layout::kLanes;
  for (int64_t slot = 0; slot < (in_lanes ? 1 : store_->width()); ++slot) {
    cpu::apply_update(kernel_update(start, slot), 0, (end - start) / (in_lanes ? 1 : cpu::lanes()),
                      floats_at(*store_, Store::kGradients, slot, start));
  }
}

}  // namespace hfta::fused
