#include "fused/exec/updater.h"

#include <ATen/ops/linalg_vector_norm.h>
#include <ATen/ops/stack.h>

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "fused/core/keys.h"
#include "fused/core/random.h"
#include "fused/exec/array_parts.h"

namespace hfta::fused {
namespace {

// Before the names of an own optimizer's state. It is part of the checkpoint format.
constexpr std::string_view kOwnOptimizerPrefix = "optimizer/";
// Apart from the streams of phases and of evaluation.
constexpr int64_t kOwnOptimizerStream = int64_t{1} << 32;

}  // namespace

bool Updater::is_needed(std::span<const Recipe> recipes) {
  return std::ranges::any_of(
      recipes, [](const Recipe& one) { return one.own_optimizer || one.accumulate > 1 || one.average_decay > 0; });
}

Updater::Updater(const ArrayParts& parts, std::span<const Recipe> recipes, OptimizerOptions& options)
    : own_(recipes.size()), places_(recipes.size()), left_out_(recipes.size()) {
  if (recipes[0].optimizers.size() > 1) {
    throw std::invalid_argument("a task of several phases cannot have an own optimizer, accumulate or average");
  }
  Store& store = *parts.store;
  const int64_t width = store.width();
  std::vector<double> decays;
  std::vector<Muon::Member> of_muon;
  options.group_of.resize(store.infos().size() * width);
  for (int64_t slot = 0; slot < width; ++slot) {
    const Recipe& recipe = recipes[slot];
    intervals_.push_back({recipe.accumulate, recipe.optimizers[0].schedule.steps_per_epoch});
    decays.push_back(recipe.average_decay);
    if (!recipe.own_optimizer) continue;
    with_generator(c10::kCPU, recipe.seed, [&] { own_[slot] = recipe.own_optimizer(store.device()); });
    const std::vector<OptimizerSettings> groups = own_[slot]->groups();
    options.settings.resize(std::max(options.settings.size(), groups.size() * width));
    for (size_t group = 0; group < groups.size(); ++group) options.settings[group * width + slot] = groups[group];

    const std::vector<WeightInfo>& infos = parts.own_weights(slot);
    const std::vector<size_t>& places = parts.section_of(slot).places;
    for (size_t own = 0; own < infos.size(); ++own) {
      if (infos[own].phase < 0) continue;
      const std::optional<size_t> group = own_[slot]->group_of(infos[own]);
      options.group_of[places[own] * width + slot] = static_cast<int64_t>(group.value_or(0));
      if (const auto muon = own_[slot]->muon_group_of(infos[own])) {
        of_muon.push_back({places[own], slot, infos[own].sizes, *muon});
      } else if (!group) {
        left_out_[slot].push_back(places[own]);
        has_left_out_ = true;
      }
    }
    for (const NamedTensor& copy : own_[slot]->own_weights()) {
      places_[slot].push_back(places.at(std::ranges::find(infos, copy.name, &WeightInfo::name) - infos.begin()));
    }
  }
  first_groups_.assign(options.settings.begin(), options.settings.begin() + width);
  if (std::ranges::any_of(intervals_, [](const UpdateInterval& one) { return one.steps > 1; })) {
    accumulator_ = std::make_unique<Accumulator>(store, intervals_);
  }
  if (!of_muon.empty()) muon_ = std::make_unique<Muon>(store, std::move(of_muon));
  if (std::ranges::max(decays) > 0) average_ = std::make_unique<WeightAverage>(store, decays, intervals_);
}

bool Updater::use_gradients(const ArrayParts& parts) {
  if (accumulator_ && !accumulator_->add(parts.steps_done)) return false;
  for (int64_t slot = 0; has_left_out_ && slot < std::ssize(own_); ++slot) {
    const bool steps = own_[slot] && !places_[slot].empty() && intervals_[slot].is_due(parts.steps_done[slot]);
    if (steps && !step_unfused(parts, slot)) continue;  // The fused optimizer sees that too, and lowers the loss scale.
    for (const size_t weight : left_out_[slot]) parts.store->note_gradient(weight, slot, false);
  }
  if (muon_) step_muon(parts);
  return true;
}

void Updater::step_muon(const ArrayParts& parts) {
  Store& store = *parts.store;
  const bool scales_loss = parts.precision == Precision::kFp16;
  const at::Tensor& gradients = store.plane(Store::kGradients);
  std::vector<bool> has_overflowed(store.width());
  if (scales_loss || std::ranges::max(first_groups_, {}, &OptimizerSettings::clip_norm).clip_norm > 0) {
    const at::Tensor norms =
        widened(at::linalg_vector_norm(gradients, 2, 1).div(store.counters().loss_scales[0])).contiguous();
    std::vector<double> factors(store.width(), 1);
    for (const Muon::Member& member : muon_->members()) {
      const double norm = norms.const_data_ptr<double>()[member.slot];
      has_overflowed[member.slot] = scales_loss && !std::isfinite(norm);
      if (!has_overflowed[member.slot]) factors[member.slot] = clip_factor(first_groups_[member.slot], norm);
    }
    gradients.mul_(TrialNumbers(factors).like(gradients));
  }
  std::vector<Muon::Step> steps;
  for (const Muon::Member& member : muon_->members()) {
    if (!own_[member.slot] || has_overflowed[member.slot] || !store.has_gradient(member.weight, member.slot)) continue;
    steps.push_back({&member, own_[member.slot]->muon_groups()[member.group]});
  }
  muon_->take(steps);
  for (const Muon::Step& step : steps) store.note_gradient(step.member->weight, step.member->slot, false);
}

bool Updater::step_unfused(const ArrayParts& parts, int64_t slot) {
  Store& store = *parts.store;
  const std::span<const NamedTensor> copies = own_[slot]->own_weights();
  const auto stored = [&](Store::Plane plane, size_t i) {
    return corner(store.view(plane, places_[slot][i])[slot], copies[i].tensor.sizes());
  };
  std::vector<at::Tensor> gradients;
  for (size_t i = 0; i < copies.size(); ++i) {
    const at::Tensor& copy = copies[i].tensor;
    copy.copy_(stored(Store::kWeights, i));
    at::Tensor& gradient = copy.mutable_grad();
    if (!copy.requires_grad() || !store.has_gradient(places_[slot][i], slot)) {
      gradient.reset();
      continue;
    }
    if (!gradient.defined()) gradient = copy.new_empty(copy.sizes());
    gradients.push_back(gradient.copy_(stored(Store::kGradients, i)));
  }

  const bool scales_loss = parts.precision == Precision::kFp16;
  if (!gradients.empty() && (scales_loss || first_groups_[slot].clip_norm > 0)) {
    std::vector<at::Tensor> norms(gradients.size());
    std::ranges::transform(gradients, norms.begin(), [](const at::Tensor& one) { return at::linalg_vector_norm(one); });
    const double scale = scales_loss ? store.counters().loss_scales[0][slot].item<double>() : 1;
    const double norm = at::linalg_vector_norm(at::stack(norms)).item<double>() / scale;
    if (scales_loss && !std::isfinite(norm)) return false;
    for (const at::Tensor& gradient : gradients) gradient.mul_(clip_factor(first_groups_[slot], norm) / scale);
  }

  own_[slot]->step(pass_key(parts.seeds[slot], parts.steps_done[slot], kOwnOptimizerStream));
  for (size_t i = 0; i < copies.size(); ++i) stored(Store::kWeights, i).copy_(copies[i].tensor);
  return true;
}

void Updater::end_step(const ArrayParts& parts) {
  if (average_) average_->add(parts.steps_done);
  for (int64_t slot = 0; slot < std::ssize(own_); ++slot) {
    if (own_[slot] && intervals_[slot].is_due(parts.steps_done[slot]) && own_[slot]->end_update()) {
      parts.optimizers[0]->change(slot, own_[slot]->groups());
    }
  }
}

void Updater::end_epoch(const ArrayParts& parts, int64_t slot, const std::map<std::string, double>& metrics) {
  if (!own_[slot]) return;
  own_[slot]->end_epoch(metrics);
  parts.optimizers[0]->change(slot, own_[slot]->groups());
}

std::vector<StateView> Updater::state_of(size_t weight) const {
  std::vector<StateView> views;
  if (accumulator_) views.push_back(accumulator_->state_of(weight));
  if (muon_) views.push_back(muon_->state_of(weight));
  if (average_) views.push_back(average_->state_of(weight));
  return views;
}

std::vector<NamedTensor> Updater::save_state(int64_t slot) const {
  std::vector<NamedTensor> state = own_[slot] ? own_[slot]->save_state() : std::vector<NamedTensor>();
  for (NamedTensor& one : state) one.name.insert(0, kOwnOptimizerPrefix);
  return state;
}

void Updater::load_state(const ArrayParts& parts, int64_t slot, std::span<const NamedTensor> training) {
  if (!own_[slot]) return;
  std::vector<NamedTensor> state;
  for (const auto& [name, tensor] : training) {
    if (name.starts_with(kOwnOptimizerPrefix)) state.push_back({name.substr(kOwnOptimizerPrefix.size()), tensor});
  }
  own_[slot]->load_state(state);
  parts.optimizers[0]->change(slot, own_[slot]->groups());
}

}  // namespace hfta::fused
