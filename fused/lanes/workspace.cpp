#include "fused/lanes/workspace.h"

#include <algorithm>

namespace hfta::fused {

Workspace::Workspace(const FusedGraph& graph, const Store& store, std::span<const Node* const> nodes, int64_t phase)
    : graph_(&graph), store_(&store), phase_(phase), uses_(graph.uses()) {
  for (const Node* node : nodes) {
    makers_[node->results[0]] = node;
    for (const ValueId id : node->inputs()) users_[id] = node;
  }
}

int64_t Workspace::trained_weight(ValueId id) const {
  const int64_t weight = std::ranges::find(graph_->weights, id) - graph_->weights.begin();
  return weight < std::ssize(graph_->weights) && store_->infos()[weight].phase >= 0 ? weight : -1;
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

float* Workspace::vectors(ValueId id) {
  at::Tensor& tensor = values_[id];
  if (!tensor.defined()) {
    const int64_t weight = trained_weight(id);
    tensor =
        weight >= 0 ? store_->view(Store::kWeights, weight) : lane_zeros(graph_->width(), graph_->values[id].sizes);
    if (weight < 0 && !maker(id)) copied_.push_back(id);
  }
  return tensor.data_ptr<float>();
}

float* Workspace::scratch(int64_t count) { return scratch_.emplace_back(lane_zeros(1, count)).data_ptr<float>(); }

float* Workspace::gradient(ValueId id) const {
  const auto found = gradients_.find(id);
  return found == gradients_.end() ? nullptr : found->second.data_ptr<float>();
}

float* Workspace::gradient_target(ValueId id) {
  if (id == kNoValue || !graph_->values[id].needs_gradient) return nullptr;
  const Value& value = graph_->values[id];
  if (float* earlier = gradient(id)) {
    float* part = scratch(value.count());
    sums_.push_back({part, earlier, value.count()});
    return part;
  }
  if (phase_ >= 0 && !maker(id)) {
    const int64_t weight = trained_weight(id);
    if (weight < 0 || store_->infos()[weight].phase != phase_) return nullptr;
    gradients_[id] = store_->view(Store::kGradients, weight);
  } else {
    gradients_[id] = lane_zeros(graph_->width(), value.sizes);
  }
  return gradient(id);
}

void Workspace::copy_inputs(Frame& frame) const {
  for (const ValueId id : copied_) values_.at(id).copy_(frame.values[id]);
  for (const ValueId id : shared_) frame.values[id] = frame.values[id].contiguous();
}

std::vector<ValueId> Workspace::inputs_with_gradients() const {
  std::vector<ValueId> ids;
  for (const auto& entry : gradients_) {
    if (!maker(entry.first)) ids.push_back(entry.first);
  }
  return ids;
}

}  // namespace hfta::fused
