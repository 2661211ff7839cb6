#include "fused/run/array_parts.h"

#include <ATen/ops/zeros.h>

#include <stdexcept>

#include "fused/random.h"
#include "fused/run/choice.h"

namespace hfta::fused {

std::vector<uint64_t> ArrayParts::keys(int64_t stream) const {
  std::vector<uint64_t> result(seeds.size());
  for (size_t slot = 0; slot < seeds.size(); ++slot) result[slot] = pass_key(seeds[slot], steps_done[slot], stream);
  return result;
}

ArrayParts assemble(std::span<const Recipe> recipes, std::vector<std::shared_ptr<const Capture>> captures,
                    Backend backend, c10::Device device) {
  const int64_t width = std::ssize(recipes);
  ArrayParts parts{.steps_done = std::vector<int64_t>(width),
                   .loss_sums = at::zeros({width}, at::TensorOptions(device).dtype(at::kDouble)),
                   .loss_rows = std::vector<int64_t>(width)};
  std::vector<Task> tasks;
  for (int64_t slot = 0; slot < width; ++slot) {
    Task task = build_task(recipes[slot], device);
    if (slot == 0) {
      parts.store = std::make_unique<Store>(describe_weights(task), width, layout_of(backend), device);
    }
    const auto& expected = backend == Backend::kUnfused ? parts.store->infos() : captures[slot]->structure->weights;
    if (describe_weights(task) != expected) {
      throw std::invalid_argument(
          "the trials of an array must have the same weights. Do their recipes' keys differ "
          "wherever their models do?");
    }
    for (size_t weight = 0; weight < task.weights.size(); ++weight) {
      parts.store->view(Store::kWeights, weight)[slot].copy_(task.weights[weight].tensor.detach());
    }
    parts.seeds.push_back(recipes[slot].seed);
    if (backend == Backend::kUnfused) tasks.push_back(std::move(task));
  }

  for (size_t phase = 0; phase < recipes[0].optimizers.size(); ++phase) {
    std::vector<OptimizerSettings> settings;
    for (const Recipe& recipe : recipes) {
      if (formula_of(settings.emplace_back(recipe.optimizers.at(phase)).kind) != formula_of(settings[0].kind)) {
        throw std::invalid_argument("the trials of an array must have one kind of optimizer. Fuser::plan groups them.");
      }
    }
    parts.optimizers.emplace_back(*parts.store, phase, std::move(settings));
  }
  parts.executor = backend == Backend::kUnfused ? make_module_executor(*parts.store, std::move(tasks))
                                                : make_graph_executor(*parts.store, std::move(captures));
  return parts;
}

}  // namespace hfta::fused
