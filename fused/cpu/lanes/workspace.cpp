#include "fused/cpu/lanes/workspace.h"

#include <algorithm>

#include "fused/core/tensors.h"

namespace hfta::fused {

Workspace::Workspace(const FusedGraph& graph, std::span<const Node* const> nodes, cpu::Simd simd, const Store* store,
                     int64_t phase)
    : graph_(&graph), simd_(simd), store_(store), phase_(phase), uses_(graph.uses()) {
  std::vector<int> outside_uses = uses_;
  const Node* previous = nullptr;
  for (const Node* node : nodes) {
    previous_[node] = std::exchange(previous, node);
    for (const ValueId id : node->results) makers_[id] = node;
    for (const ValueId id : node->inputs()) {
      users_[id] = node;
      --outside_uses[id];
    }
  }
  for (const auto& [id, node] : makers_) {
    if (outside_uses[id] == 0) continue;
    outputs_.push_back(id);
    std::ignore = vectors(id);
    if (phase < 0 || id == graph.outputs[0]) std::ignore = gradient_target(id);
  }
  reuses_values_ = gradients_.empty();
}

int64_t Workspace::trained_weight(ValueId id) const {
  const int64_t weight = std::ranges::find(graph_->weights, id) - graph_->weights.begin();
  return store_ && weight < std::ssize(graph_->weights) && store_->infos()[weight].phase >= 0 ? weight : -1;
}

int64_t Workspace::sole_use_of_weight(ValueId id) const {
  const int64_t weight = trained_weight(id);
  return weight >= 0 && store_->infos()[weight].phase == phase_ && sole_user(id) ? weight : -1;
}

const Node* Workspace::sole_user(ValueId id) const {
  return uses_[id] == 1 && users_.contains(id) ? users_.at(id) : nullptr;
}

const Node* Workspace::maker(ValueId id) const {
  const auto found = makers_.find(id);
  return found == makers_.end() ? nullptr : found->second;
}

const Node* Workspace::producer(const Node& node) const {
  const Node* previous = previous_.at(&node);
  return previous && previous->results[0] == node.tensor(0) && uses_[node.tensor(0)] == 1 ? previous : nullptr;
}

at::Tensor Workspace::shaped(const at::Tensor& buffer, ValueId id) const {
  return buffer.narrow(1, 0, value(id).count()).view(with_trials(graph_->width(), value(id).sizes));
}

at::Tensor Workspace::new_buffer(int64_t count) {
  return buffers_.emplace_back(interleaved_zeros(graph_->width(), count, simd_.lanes()));
}

// A much larger one is left for a request that needs it.
at::Tensor Workspace::free_buffer(int64_t count) {
  const auto found = free_.lower_bound(count);
  if (found == free_.end() || found->first > 4 * count) return new_buffer(count);
  return std::move(free_.extract(found).mapped());
}

float* Workspace::vectors(ValueId id) {
  if (id == kNoValue) return nullptr;
  if (is_stored(id)) return values_[id].data_ptr<float>();
  const Node* node = maker(id);
  if (const int64_t weight = trained_weight(id); weight >= 0) {
    values_[id] = store_->view(Store::kWeights, weight);
  } else if (node && node->as<op::Reshape>()) {
    std::ignore = vectors(node->tensor(0));
    values_[id] = values_[node->tensor(0)].view(with_trials(graph_->width(), value(id).sizes));
  } else if (node && reuses_values_) {
    values_[id] = shaped(lent_[id] = free_buffer(value(id).count()), id);
  } else {
    values_[id] = shaped(new_buffer(value(id).count()), id);
    if (!node) copied_.push_back(id);
  }
  return values_[id].data_ptr<float>();
}

float* Workspace::scratch(int64_t count) { return new_buffer(count).data_ptr<float>(); }

float* Workspace::scratch_of(const Node& node, int64_t count) {
  float*& room = scratch_[&node];
  return room ? room : room = scratch(count);
}

float* Workspace::temporary(int64_t count) { return temporaries_.emplace_back(free_buffer(count)).data_ptr<float>(); }

float* Workspace::gradient(ValueId id) const {
  const auto found = gradients_.find(id);
  return found == gradients_.end() ? nullptr : found->second.data_ptr<float>();
}

float* Workspace::gradient_target(ValueId id) {
  if (!has_backward_ || id == kNoValue || !value(id).needs_gradient) return nullptr;
  const int64_t count = value(id).count();
  if (float* earlier = gradient(id)) {
    float* part = temporary(count);
    transfers_.push_back({part, earlier, count});
    return part;
  }
  if (maker(id)) {
    gradients_[id] = shaped(lent_[id] = free_buffer(count), id);
  } else if (phase_ < 0) {
    gradients_[id] = shaped(new_buffer(count), id);
  } else if (const int64_t weight = trained_weight(id); weight >= 0 && store_->infos()[weight].phase == phase_) {
    gradients_[id] = store_->view(Store::kGradients, weight);
  }
  return gradient(id);
}

void Workspace::pass_gradient(ValueId result, ValueId argument) {
  const float* from = gradient(result);
  if (!from || !value(argument).needs_gradient) return;
  const int64_t count = value(argument).count();
  if (float* earlier = gradient(argument)) {
    transfers_.push_back({from, earlier, count});
  } else if (maker(argument) && lent_.contains(result)) {
    gradients_[argument] = shaped(lent_[argument] = std::move(lent_.extract(result).mapped()), argument);
  } else if (float* to = gradient_target(argument)) {
    transfers_.push_back({from, to, count, /*adds=*/false});
  }
}

std::vector<Workspace::Transfer> Workspace::finish(const Node& node) {
  for (const ValueId id : node.results) {
    if (lent_.contains(id)) temporaries_.push_back(std::move(lent_.extract(id).mapped()));
  }
  for (const at::Tensor& buffer : std::exchange(temporaries_, {})) free_.emplace(buffer.size(1), buffer);
  return std::exchange(transfers_, {});
}

void Workspace::copy_inputs(Frame& frame) {
  for (const ValueId id : shared_) frame.values[id] = frame.values[id].contiguous();
  for (const ValueId id : copied_) {
    const at::Tensor &from = frame.values[id], &to = values_.at(id);
    if (!graph_->is_per_trial(id) && from.scalar_type() == at::kFloat && from.is_contiguous()) {
      cpu::broadcast(simd_, from.const_data_ptr<float>(), to.data_ptr<float>(), from.numel());
    } else {
      to.copy_(from);
    }
  }
  if (std::exchange(has_constants_, true)) return;
  std::erase_if(copied_, [&](ValueId id) { return std::ranges::count(graph_->constants, id) > 0; });
}

std::vector<ValueId> Workspace::inputs_with_gradients() const {
  std::vector<ValueId> ids;
  for (const auto& entry : gradients_) {
    if (!maker(entry.first)) ids.push_back(entry.first);
  }
  return ids;
}

}  // namespace hfta::fused
