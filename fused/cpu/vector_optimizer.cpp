#include <algorithm>
#include <cmath>

#include "fused/state/optimizer.h"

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

class VectorOptimizer : public Optimizer {
 public:
  VectorOptimizer(Store& store, int64_t phase, std::vector<OptimizerSettings> settings);

  void begin_step() override;
  std::optional<cpu::Update> early_update(size_t weight) override;
  void finish_step() override;

 private:
  // Per slot, a weight's count of updates, or -1 if it has no gradient. Weights of one age share their coefficients.
  using Age = std::vector<int64_t>;

  [[nodiscard]] std::span<int64_t> updates_done(size_t weight) const {
    return {store_->counters().updates.data_ptr<int64_t>() + weight * settings_.size(), settings_.size()};
  }
  void compute_coefficients(std::span<const int64_t> age);
  [[nodiscard]] std::vector<double> clip_factors() const;
  [[nodiscard]] cpu::Update kernel_update(int64_t start, int64_t slot) const;
  void update(int64_t start, int64_t end);

  Store* store_;
  std::vector<OptimizerSettings> settings_;
  bool clips_;
  std::vector<size_t> weights_;

  // Of the step in progress.
  std::vector<bool> updated_early_;
  std::vector<double> clip_factors_;
  Age age_;
  std::vector<Coefficients<double>> coefficients_;  // Per slot, for `age_`.
};

VectorOptimizer::VectorOptimizer(Store& store, int64_t phase, std::vector<OptimizerSettings> settings)
    : Optimizer(settings),
      store_(&store),
      settings_(std::move(settings)),
      clips_(any_clips(settings_)),
      coefficients_(store.width()) {
  for (size_t weight = 0; weight < store.infos().size(); ++weight) {
    if (store.infos()[weight].phase == phase) weights_.push_back(weight);
  }
}

void VectorOptimizer::begin_step() {
  updated_early_.assign(store_->infos().size(), false);
  clip_factors_.assign(settings_.size(), 1);
  age_.clear();
}

void VectorOptimizer::compute_coefficients(std::span<const int64_t> age) {
  if (std::ranges::equal(age, age_)) return;
  age_.assign(age.begin(), age.end());
  const int64_t* steps_done = store_->counters().steps.const_data_ptr<int64_t>();
  for (size_t slot = 0; slot < age.size(); ++slot) {
    if (age[slot] < 0) {
      coefficients_[slot] = standing_still();
    } else {
      coefficients_[slot] = coefficients_of(settings_[slot], steps_done[slot], age[slot]);
      coefficients_[slot][kClip] = clip_factors_[slot];
    }
  }
}

std::optional<cpu::Update> VectorOptimizer::early_update(size_t weight) {
  if (clips_) return std::nullopt;
  compute_coefficients(updates_done(weight));
  for (int64_t& done : updates_done(weight)) ++done;
  updated_early_[weight] = true;
  return kernel_update(store_->start(weight), 0);
}

void VectorOptimizer::finish_step() {
  if (clips_) clip_factors_ = clip_factors();
  int64_t start = 0;  // Neighbouring weights of one age are updated together.
  int64_t end = 0;
  Age age(store_->width());
  for (const size_t weight : weights_) {
    if (updated_early_[weight]) continue;
    for (int64_t slot = 0; slot < store_->width(); ++slot) {
      age[slot] = store_->has_gradient(weight, slot) ? updates_done(weight)[slot]++ : -1;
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

std::vector<double> VectorOptimizer::clip_factors() const {
  std::vector<double> squares(std::max(store_->width(), cpu::kMostLanes));
  for (const size_t weight : weights_) {  // A gradient that the backward pass did not reach is zero.
    const int64_t count = store_->infos()[weight].count();
    if (store_->layout() == Layout::kLanes) {
      cpu::PerLane<double> sums{};
      cpu::add_squares(floats_at(*store_, Store::kGradients, 0, store_->start(weight)), count, sums);
      for (size_t slot = 0; slot < sums.size(); ++slot) squares[slot] += sums[slot];
    } else {
      const at::Tensor gradients = store_->plane(Store::kGradients).narrow(1, store_->start(weight), count);
      const at::Tensor sums = gradients.square().sum(1).to(at::kDouble);
      for (int64_t slot = 0; slot < store_->width(); ++slot) squares[slot] += sums.const_data_ptr<double>()[slot];
    }
  }
  std::vector<double> factors(settings_.size());
  for (size_t slot = 0; slot < factors.size(); ++slot)
    factors[slot] = clip_factor(settings_[slot], std::sqrt(squares[slot]));
  return factors;
}

// In the lane layout, for all slots. In rows, for one slot, whose consecutive weights then fill the lanes.
cpu::Update VectorOptimizer::kernel_update(int64_t start, int64_t slot) const {
  cpu::Update update{.weights = floats_at(*store_, Store::kWeights, slot, start),
                     .first = floats_at(*store_, Store::kFirst, slot, start)};
  float* const second = floats_at(*store_, Store::kSecond, slot, start);
  const bool in_lanes = store_->layout() == Layout::kLanes;
  for (int64_t lane = 0; lane < cpu::kMostLanes; ++lane) {
    const int64_t owner = in_lanes && lane < store_->width() ? lane : slot;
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
  const bool in_lanes = store_->layout() == Layout::kLanes;
  for (int64_t slot = 0; slot < (in_lanes ? 1 : store_->width()); ++slot) {
    if (!in_lanes && age_[slot] < 0) continue;
    cpu::apply_update(kernel_update(start, slot), 0, (end - start) / (in_lanes ? 1 : cpu::lanes()),
                      floats_at(*store_, Store::kGradients, slot, start));
  }
}

}  // namespace

std::unique_ptr<Optimizer> make_vector_optimizer(Store& store, int64_t phase, std::vector<OptimizerSettings> settings) {
  return std::make_unique<VectorOptimizer>(store, phase, std::move(settings));
}

}  // namespace hfta::fused
