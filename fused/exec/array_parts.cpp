#include "fused/exec/array_parts.h"

#include <ATen/ops/tensor.h>

#include <stdexcept>

#include "fused/backend/device_lock.h"
#include "fused/backend/guards.h"
#include "fused/plan/choice.h"
#include "fused/state/transfer.h"

namespace hfta::fused {
namespace {

// Starting weights go to a GPU for many trials at once, up to this size.
constexpr int64_t kMostWaitingBytes = int64_t{32} << 20;

void make_store(ArrayParts& parts, Lineup lineup, std::span<const Recipe> recipes, Backend backend,
                c10::Device device) {
  parts.sections = std::move(lineup.sections);
  parts.store = std::make_unique<Store>(std::move(lineup.weights), std::ssize(recipes[0].optimizers),
                                        std::ssize(recipes), layout_of(backend), device);
}

// Builds the tasks on the CPU, and makes a store of their weights. Keeps the tasks of an unfused array.
std::vector<Task> fill_store(ArrayParts& parts, std::span<const Recipe> recipes,
                             const std::vector<std::shared_ptr<const Capture>>& captures, Backend backend,
                             c10::Device device, std::span<const int64_t> blank) {
  if (backend != Backend::kUnfused) make_store(parts, line_up(captures), recipes, backend, device);
  const auto is_built = [&](int64_t slot) {
    return backend == Backend::kUnfused || !std::ranges::binary_search(blank, slot);
  };
  std::vector<Task> tasks;
  std::vector<int64_t> slots;
  std::vector<std::vector<at::Tensor>> waiting;  // [weight][slot]
  int64_t bytes = 0;
  for (int64_t slot = 0; slot < std::ssize(recipes); ++slot) {
    if (!is_built(slot)) continue;
    Task task = build_task(recipes[slot]);
    if (!parts.store) {
      Lineup lineup;
      lineup.add(describe_weights(task), std::ssize(recipes));
      make_store(parts, std::move(lineup), recipes, backend, device);
    }
    const Section& section = parts.section_of(slot);
    if (describe_weights(task) != section.weights) {
      throw std::invalid_argument(
          "the trials of an array must have the same weights. Do their recipes' keys differ "
          "wherever their models do?");
    }
    slots.push_back(slot);
    waiting.resize(task.weights.size());
    for (size_t weight = 0; weight < waiting.size(); ++weight) {
      bytes += static_cast<int64_t>(waiting[weight].emplace_back(task.weights[weight].tensor.detach()).nbytes());
    }
    if (backend == Backend::kUnfused) tasks.push_back(std::move(task));
    if (!device.is_cpu() && bytes < kMostWaitingBytes && section.holds(slot + 1) && is_built(slot + 1)) continue;
    for (size_t weight = 0; weight < waiting.size(); ++weight) {
      copy_in(parts.store->view(Store::kWeights, section.places[weight]), slots, waiting[weight]);
    }
    slots.clear();
    waiting.clear();
    bytes = 0;
  }
  return tasks;
}

// Then each batch has keys of its own, which a replay would not follow.
bool draws_in_evaluation(const std::shared_ptr<const Capture>& capture) {
  return std::ranges::any_of(capture->structure->passes, [](const Structure::Pass& pass) {
    return pass.phase == kEvaluation &&
           std::ranges::any_of(pass.graph.nodes, [](const Node& node) { return node.random_site >= 0; });
  });
}

std::unique_ptr<Optimizer> make_optimizer(const ArrayParts& parts, std::span<const Recipe> recipes, int64_t phase,
                                          Backend backend) {
  std::vector<OptimizerSettings> settings;
  for (const Recipe& recipe : recipes) settings.push_back(recipe.optimizers.at(phase));
  const bool scales_loss = parts.precision == Precision::kFp16;
  const at::Tensor& weights = parts.store->plane(Store::kWeights);
  if (weights.is_cpu() && weights.scalar_type() == at::kFloat && !scales_loss && backend != Backend::kCuda) {
    return make_vector_optimizer(*parts.store, phase, std::move(settings));
  }
  return make_cuda_optimizer(*parts.store, phase, settings, scales_loss);
}

}  // namespace

const Section& ArrayParts::section_of(int64_t slot) const {
  const auto found = std::ranges::find_if(sections, [&](const Section& section) { return section.holds(slot); });
  if (found == sections.end()) throw std::invalid_argument(c10::str("the array has no slot ", slot));
  return *found;
}

void ArrayParts::check_guards() const {
  if (!store->device().is_cpu()) throw_any_complaint(store->counters().complaint);
}

PassKeys ArrayParts::keys(int64_t stream) const {
  PassKeys result{std::vector<uint64_t>(seeds.size()), store->counters().seeds, store->counters().steps, stream};
  for (size_t slot = 0; slot < seeds.size(); ++slot)
    result.on_host[slot] = pass_key(seeds[slot], steps_done[slot], stream);
  return result;
}

ArrayParts assemble(std::span<const Recipe> recipes, std::vector<std::shared_ptr<const Capture>> captures,
                    Backend backend, c10::Device device, std::span<const int64_t> blank) {
  ArrayParts parts{.precision = recipes[0].precision,
                   .lanes = cpu::lanes_for(backend == Backend::kLanes ? std::ssize(recipes) : cpu::kMostLanes),
                   .steps_done = std::vector<int64_t>(recipes.size()),
                   .rows_given = std::vector<int64_t>(recipes.size())};
  for (const Recipe& recipe : recipes) {
    if (recipe.precision != parts.precision) {
      throw std::invalid_argument("the trials of an array must have one precision. Fuser::plan groups them.");
    }
    parts.seeds.push_back(recipe.seed);
  }

  const cuda::Turn turn(device, parts.precision);
  const cpu::UseLanes lanes(parts.lanes);
  std::vector<Task> tasks = fill_store(parts, recipes, captures, backend, device, blank);
  if (device.is_cuda()) {
    parts.replay = std::make_unique<cuda::Replay>(device);
    if (backend != Backend::kUnfused && std::ranges::none_of(captures, draws_in_evaluation)) {
      parts.evaluation_replay = std::make_unique<cuda::Replay>(device);
    }
  }
  parts.store->counters().seeds.copy_(at::tensor(std::vector<int64_t>(parts.seeds.begin(), parts.seeds.end())));
  for (int64_t phase = 0; phase < std::ssize(recipes[0].optimizers); ++phase) {
    parts.optimizers.push_back(make_optimizer(parts, recipes, phase, backend));
  }
  parts.executor = backend == Backend::kUnfused ? make_module_executor(*parts.store, std::move(tasks), parts.precision)
                                                : make_graph_executor(*parts.store, std::move(captures), backend);
  return parts;
}

}  // namespace hfta::fused
