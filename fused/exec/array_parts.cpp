#include "fused/exec/array_parts.h"

#include <ATen/ops/tensor.h>

#include <stdexcept>

#include "fused/core/device.h"
#include "fused/core/tensors.h"
#include "fused/state/store.h"

namespace hfta::fused {

void Pacer::note_step(c10::Device device) {
  constexpr int64_t kStepsAhead = 8;  // The GPU has from this many to twice as many to take.
  if (device.is_cpu() || ++steps_ % kStepsAhead != 0) return;
  if (earlier_) earlier_->synchronize();
  earlier_.emplace(device.type()).record(current_stream(device));
}
namespace {

// Starting weights go to a GPU for many trials at once, up to this size.
constexpr int64_t kMostWaitingBytes = int64_t{32} << 20;

void make_store(ArrayParts& parts, StoreLayout layout, std::span<const Recipe> recipes, int64_t pack_size,
                c10::Device device) {
  parts.sections = std::move(layout.sections);
  parts.store = std::make_unique<Store>(std::move(layout.weights), std::ssize(recipes[0].optimizers),
                                        std::ssize(recipes), pack_size, device);
}

// Builds the tasks on the CPU, and makes a store of their weights. Keeps the tasks of an unfused array.
std::vector<Task> fill_store(ArrayParts& parts, std::span<const Recipe> recipes, const Captures& captures,
                             const Backend& backend, c10::Device device, std::span<const int64_t> blank) {
  if (!captures.empty())
    make_store(parts, lay_out_store(captures), recipes, backend.pack_size(std::ssize(recipes)), device);
  const auto is_built = [&](int64_t slot) { return captures.empty() || !std::ranges::binary_search(blank, slot); };
  std::vector<Task> tasks;
  std::vector<int64_t> slots;
  std::vector<std::vector<at::Tensor>> waiting;  // [weight][slot]
  int64_t bytes = 0;
  for (int64_t slot = 0; slot < std::ssize(recipes); ++slot) {
    if (!is_built(slot)) continue;
    Task task = build_task(recipes[slot]);
    if (!parts.store) {
      StoreLayout layout;
      layout.add(describe_weights(task), std::ssize(recipes));
      make_store(parts, std::move(layout), recipes, /*pack_size=*/0, device);
    }
    const Section& section = parts.section_of(slot);
    if (describe_weights(task) != parts.own_weights(slot)) {
      throw std::invalid_argument(
          "the trials of an array must have the same weights. Do their recipes' keys differ "
          "wherever their models do?");
    }
    slots.push_back(slot);
    waiting.resize(task.weights.size());
    for (size_t weight = 0; weight < waiting.size(); ++weight) {
      bytes += static_cast<int64_t>(
          waiting[weight]
              .emplace_back(padded(task.weights[weight].tensor.detach(), section.weights[weight].sizes))
              .nbytes());
    }
    if (captures.empty()) tasks.push_back(std::move(task));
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

// Such an evaluation cannot be replayed, because each of its batches draws from another stream.
bool draws_in_evaluation(const std::shared_ptr<const Capture>& capture) {
  return std::ranges::any_of(capture->structure->passes, [](const Structure::Pass& pass) {
    return pass.phase == kEvaluation &&
           std::ranges::any_of(pass.graph.nodes, [](const Node& node) { return node.random_site >= 0; });
  });
}

}  // namespace

const Section& ArrayParts::section_of(int64_t slot) const {
  const auto found = std::ranges::find_if(sections, [&](const Section& section) { return section.holds(slot); });
  if (found == sections.end()) throw std::invalid_argument(c10::str("the array has no slot ", slot));
  return *found;
}

const std::vector<WeightInfo>& ArrayParts::own_weights(int64_t slot) const {
  return captures.empty() ? section_of(slot).weights : captures.at(slot)->own_structure().weights;
}

PassKeys ArrayParts::keys(int64_t stream) const {
  PassKeys result{std::vector<uint64_t>(seeds.size()), store->counters().seeds, store->counters().steps, stream};
  for (size_t slot = 0; slot < seeds.size(); ++slot)
    result.on_host[slot] = pass_key(seeds[slot], steps_done[slot], stream);
  return result;
}

ArrayParts assemble(std::span<const Recipe> recipes, Captures captures, const Backend& backend, c10::Device device,
                    const Driver& driver, std::span<const int64_t> blank) {
  ArrayParts parts{.losses = std::make_unique<LossLog>(std::ssize(recipes)),
                   .captures = captures,
                   .precision = recipes[0].precision,
                   .backend = backend.name(),
                   .steps_done = std::vector<int64_t>(recipes.size()),
                   .rows_given = std::vector<int64_t>(recipes.size())};
  for (const Recipe& recipe : recipes) {
    if (recipe.precision != parts.precision) {
      throw std::invalid_argument("the trials of an array must have one precision. Fuser::plan groups them.");
    }
    parts.seeds.push_back(recipe.seed);
  }

  const DeviceLock device_lock(device, parts.precision);
  std::vector<Task> tasks = fill_store(parts, recipes, captures, backend, device, blank);
  parts.store->counters().seeds.copy_(at::tensor(std::vector<int64_t>(parts.seeds.begin(), parts.seeds.end())));
  parts.context = backend.make_context(device, std::ssize(recipes));
  for (int64_t phase = 0; phase < std::ssize(recipes[0].optimizers); ++phase) {
    OptimizerOptions options{.phase = phase, .scales_loss = parts.precision == Precision::kFp16};
    for (const Recipe& recipe : recipes) options.settings.push_back(recipe.optimizers.at(phase));
    if (Updater::is_needed(recipes)) parts.updater = std::make_unique<Updater>(parts, recipes, options);
    parts.optimizers.push_back(parts.context->make_optimizer(*parts.store, std::move(options)));
  }
  parts.replay = driver.make_replay(device);
  if (parts.replay && parts.updater && parts.updater->needs_gradients()) {
    parts.replay->why_eager =
        "it accumulates gradients, or has Muon, or an optimizer that steps trial by trial or lacks some weights";
  }
  if (!captures.empty() && std::ranges::none_of(captures, draws_in_evaluation))
    parts.evaluation_replay = driver.make_replay(device);
  parts.executor = captures.empty()
                       ? make_module_executor(*parts.store, std::move(tasks), parts.precision, backend)
                       : make_graph_executor(*parts.store, recipes, std::move(captures), backend, *parts.context);
  return parts;
}

}  // namespace hfta::fused
