#include "fused/exec/executor.h"

#include <torch/csrc/autograd/autograd.h>

#include <algorithm>

namespace hfta::fused {

void store_gradients(const at::Tensor& loss, const at::Tensor& scales, std::span<const Leaf> leaves, int64_t phase,
                     Slots slots, Store& store) {
  std::vector<at::Tensor> inputs;
  for (const Leaf& leaf : leaves) inputs.push_back(leaf.value);
  const std::vector<at::Tensor> gradients =
      torch::autograd::grad({loss}, inputs, {scales.to(loss.options())},
                            /*retain_graph=*/false, /*create_graph=*/false, /*allow_unused=*/true);
  std::vector<bool> reached(store.infos().size() * slots.count);
  const auto place_of = [&](size_t weight, int64_t slot) {
    return static_cast<int64_t>(weight) * slots.count + slot - slots.first;
  };
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!gradients[i].defined()) continue;
    const Leaf& leaf = leaves[i];
    const at::Tensor gradient = gradients[i].is_sparse() ? gradients[i].to_dense() : gradients[i];
    const auto first = reached.begin() + place_of(leaf.weight, leaf.slots.first), last = first + leaf.slots.count;
    // A kernel may be writing it in its place. If not, each run of slots either has a part of it already or has none.
    for (auto start = first; start != last && !gradient.is_same(leaf.gradient);) {
      const auto end = std::find(start, last, !*start);
      const auto part = [&](const at::Tensor& all) {
        return end - start == leaf.slots.count ? all : all.slice(0, start - first, end - first);
      };
      *start ? part(leaf.gradient).add_(part(gradient)) : part(leaf.gradient).copy_(part(gradient));
      start = end;
    }
    std::fill(first, last, true);
  }
  for (size_t weight = 0; weight < store.infos().size(); ++weight) {
    if (store.infos()[weight].phase != phase) continue;
    for (int64_t slot = slots.first; slot < slots.first + slots.count; ++slot) {
      store.note_gradient(weight, slot, reached[place_of(weight, slot)]);
    }
  }
}

}  // namespace hfta::fused
