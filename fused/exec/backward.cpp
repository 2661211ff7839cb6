#include "fused/exec/backward.h"

#include <torch/csrc/autograd/autograd.h>

#include <algorithm>

namespace hfta::fused {
namespace {

// One per input, which is dense, or undefined if the loss does not reach it.
std::vector<at::Tensor> gradients_of(const at::Tensor& loss, const std::vector<at::Tensor>& inputs,
                                     const at::Tensor& scales) {
  std::vector<at::Tensor> gradients = torch::autograd::grad({loss}, inputs, {scales.to(loss.options())},
                                                            /*retain_graph=*/false, /*create_graph=*/false,
                                                            /*allow_unused=*/true);
  for (at::Tensor& gradient : gradients) {
    if (gradient.defined() && gradient.is_sparse()) gradient = gradient.to_dense();
  }
  return gradients;
}

}  // namespace

void note_gradient(size_t weight, bool reached, std::optional<int64_t> slot, Store& store) {
  for (int64_t one = slot.value_or(0); one <= slot.value_or(store.width() - 1); ++one) {
    if (!reached && store.has_gradient(weight, one)) store.view(Store::kGradients, weight)[one].zero_();
    store.set_has_gradient(weight, one, reached);
  }
}

void store_gradients(const at::Tensor& loss, std::span<const at::Tensor> leaves, int64_t phase,
                     std::optional<int64_t> slot, Store& store) {
  std::vector<size_t> weights;
  std::vector<at::Tensor> inputs;
  for (size_t weight = 0; weight < leaves.size(); ++weight) {
    if (store.infos()[weight].phase != phase) continue;
    weights.push_back(weight);
    inputs.push_back(leaves[weight]);
  }
  const at::Tensor scales = store.counters().loss_scales[phase];
  const std::vector<at::Tensor> gradients = gradients_of(loss, inputs, slot ? scales[*slot] : scales);
  for (size_t i = 0; i < weights.size(); ++i) {
    note_gradient(weights[i], gradients[i].defined(), slot, store);
    if (!gradients[i].defined()) continue;
    const at::Tensor& all = store.view(Store::kGradients, weights[i]);
    if (gradients[i].is_same(all)) continue;  // A CUDA rule is writing it there.
    (slot ? all[*slot] : all).copy_(gradients[i]);
  }
}

void store_gradients(const at::Tensor& loss, std::span<const Leaf> leaves, int64_t phase, Store& store) {
  std::vector<at::Tensor> inputs;
  for (const Leaf& leaf : leaves) inputs.push_back(leaf.value);
  const std::vector<at::Tensor> gradients = gradients_of(loss, inputs, store.counters().loss_scales[phase]);

  std::vector reached(store.infos().size(), std::vector<bool>(store.width()));
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!gradients[i].defined()) continue;
    const Leaf& leaf = leaves[i];
    const auto first = reached[leaf.weight].begin() + leaf.first_slot, last = first + leaf.value.size(0);
    // A CUDA rule may be writing it in its place.
    for (auto start = first; start != last && !gradients[i].is_same(leaf.gradient);) {
      const auto end = std::find(start, last, !*start);
      const at::Tensor from = gradients[i].slice(0, start - first, end - first);
      const at::Tensor to = leaf.gradient.slice(0, start - first, end - first);
      *start ? to.add_(from) : to.copy_(from);
      start = end;
    }
    std::fill(first, last, true);
  }
  for (size_t weight = 0; weight < reached.size(); ++weight) {
    if (store.infos()[weight].phase != phase) continue;
    for (int64_t slot = 0; slot < store.width(); ++slot) note_gradient(weight, reached[weight][slot], slot, store);
  }
}

}  // namespace hfta::fused
