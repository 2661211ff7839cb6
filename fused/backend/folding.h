#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <utility>
#include <vector>

#include "fused/core/tensors.h"
#include "fused/graph/fused_graph.h"

// What the rules for layers share. Most fold the trials into an axis that the operator already has, and call it once.
namespace hfta::fused {

// From [trials, rows, channels, ...] to [rows, trials * channels, ...], and back. The way back is always a view, and
// so is the way there for a tensor that came back. Element-wise operators keep strides, so a chain of convolutions,
// norms, pools and activations copies nothing.
[[nodiscard]] at::Tensor trials_into_channels(const at::Tensor& x);
[[nodiscard]] at::Tensor trials_out_of_channels(const at::Tensor& x, int64_t trials);

// The trials' values end to end, as a contiguous [trials * size, ...]. Undefined for kNoValue.
[[nodiscard]] at::Tensor end_to_end(const FusedGraph& graph, const Frame& frame, ValueId id);

// A view of a value as [trials, 1, ..., sizes...], which broadcasts against a per-trial value of `axes` axes.
// Undefined for kNoValue.
[[nodiscard]] at::Tensor aligned(const FusedGraph& graph, const Frame& frame, ValueId id, size_t axes);

// A node's own operator, to be called with other tensors. Its numbers are those of the first trial.
class OperatorCall {
 public:
  using Arguments = std::vector<std::pair<size_t, c10::IValue>>;  // By place.

  OperatorCall(const FusedGraph& graph, const Node& node);

  // The place of the argument with this name in the operator's schema, which must have it.
  [[nodiscard]] size_t place_of(const char* name) const;
  // Calls it with these arguments replaced. They must include all of its tensors.
  std::vector<at::Tensor> operator()(const Arguments& replaced) const;

 private:
  c10::OperatorHandle op_;
  std::vector<c10::IValue> arguments_;
};

}  // namespace hfta::fused
