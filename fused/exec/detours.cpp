#include "fused/exec/detours.h"

#include <c10/core/GradMode.h>

#include <algorithm>

#include "fused/core/tensors.h"

namespace hfta::fused {

Detours::Detours(Store& store, std::span<const Recipe> recipes, Captures captures, DropoutFactors factors)
    : store_(store), captures_(std::move(captures)), factors_(factors) {
  for (const Section& section : lay_out_store(captures_).sections) {
    for (const Recipe& recipe : recipes.subspan(section.first, section.count))
      trials_.push_back({recipe.plain(), section.places});
  }
  for (int64_t slot = 0; slot < store.width(); ++slot) trials_[slot].has_departed = has_changed_fixed_weights(slot);
}

bool Detours::has_changed_fixed_weights(int64_t slot) const {
  return std::ranges::any_of(captures_[slot]->fixed, [&](const auto& fixed) {
    const at::Tensor stored = store_.view(Store::kWeights, trials_[slot].places[fixed.first])[slot];
    return !corner(stored, fixed.second.sizes()).cpu().equal(fixed.second);
  });
}

Task& Detours::task_of(int64_t slot) {
  Trial& trial = trials_[slot];
  const c10::AutoGradMode mode(true);
  if (!trial.task) trial.task = build_task(trial.recipe, store_.device());
  return *trial.task;
}

std::vector<at::Tensor> Detours::run(int64_t slot, int64_t phase, const Batch& batch, uint64_t key) {
  const Task& task = task_of(slot);
  Trial& trial = trials_[slot];
  const c10::NoGradGuard no_grad;
  const auto stored = [&](Store::Plane plane, size_t own) {
    return corner(store_.view(plane, trial.places[own])[slot], task.weights[own].tensor.sizes());
  };
  std::vector<Leaf> leaves;
  for (size_t own = 0; own < task.weights.size(); ++own) {
    const at::Tensor& weight = task.weights[own].tensor.copy_(stored(Store::kWeights, own));
    if (phase != kEvaluation && store_.infos()[trial.places[own]].phase == phase)
      leaves.push_back({trial.places[own], {slot, 1}, weight, stored(Store::kGradients, own)});
  }
  std::vector<at::Tensor> outputs =
      run_module(task, phase, batch, key, trial.recipe.precision, factors_, leaves, slot, store_);
  for (size_t own = 0; own < task.weights.size(); ++own) stored(Store::kWeights, own).copy_(task.weights[own].tensor);
  trial.has_departed = !task.save_state().empty() || has_changed_fixed_weights(slot);
  return outputs;
}

std::vector<NamedTensor> Detours::save_state(int64_t slot) const {
  const Trial& trial = trials_[slot];
  return trial.has_departed && trial.task ? trial.task->save_state() : std::vector<NamedTensor>();
}

void Detours::load_state(int64_t slot, std::span<const NamedTensor> tensors) {
  Trial& trial = trials_[slot];
  trial.task.reset();
  const auto is_state = [](const NamedTensor& one) { return one.name.starts_with(kStatePrefix); };
  trial.has_departed = captures_[slot]->may_detour && std::ranges::any_of(tensors, is_state);
  if (trial.has_departed) task_of(slot).load_state(tensors);
  trial.has_departed |= has_changed_fixed_weights(slot);
}

}  // namespace hfta::fused
