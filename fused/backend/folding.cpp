#include "fused/backend/folding.h"

#include "fused/graph/schemas.h"

namespace hfta::fused {

at::Tensor trials_into_channels(const at::Tensor& x) { return x.transpose(0, 1).flatten(1, 2); }

at::Tensor trials_out_of_channels(const at::Tensor& x, int64_t trials) {
  return x.unflatten(1, {trials, x.size(1) / trials}).transpose(0, 1);
}

at::Tensor end_to_end(const FusedGraph& graph, const Frame& frame, ValueId id) {
  return id == kNoValue ? at::Tensor() : graph.for_each_trial(frame, id).flatten(0, 1).contiguous();
}

at::Tensor aligned(const FusedGraph& graph, const Frame& frame, ValueId id, size_t axes) {
  if (id == kNoValue) return {};
  at::Tensor value = graph.for_each_trial(frame, id);
  for (size_t has = graph.values[id].sizes.size(); has < axes; ++has) value = value.unsqueeze(1);
  return value;
}

OperatorCall::OperatorCall(const FusedGraph& graph, const Node& node)
    : op_(operator_named(node.name)), arguments_(graph.arguments(node, 0, [](ValueId) { return at::Tensor(); })) {}

size_t OperatorCall::place_of(const char* name) const { return op_.schema().argumentIndexWithName(name).value(); }

std::vector<at::Tensor> OperatorCall::operator()(const Arguments& replaced) const {
  std::vector<c10::IValue> stack = arguments_;
  for (const auto& [place, value] : replaced) stack[place] = value;
  op_.callBoxed(stack);
  return tensors_in(stack);
}

}  // namespace hfta::fused
