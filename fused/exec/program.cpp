#include "fused/exec/program.h"

#include <c10/core/GradMode.h>

#include <stdexcept>

#include "fused/graph/schemas.h"

namespace hfta::fused {

Frame frame_for(const Store& store, const FusedGraph& graph) {
  Frame frame = graph.new_frame(store.device());
  frame.complaint = store.counters().complaint;
  return frame;
}

void check_batch(const Graph& graph, const Batch& batch, c10::Device device) {
  if (batch.size() != graph.batch.size()) {
    throw std::invalid_argument(
        c10::str("a batch has ", batch.size(), " tensors, but the examples had ", graph.batch.size()));
  }
  for (size_t i = 0; i < batch.size(); ++i) {
    const Value& wanted = graph.values[graph.batch[i]];
    const at::Tensor& given = batch[i];
    if (given.sizes() != wanted.sizes || given.scalar_type() != wanted.dtype ||
        given.device().type() != device.type()) {
      throw std::invalid_argument(c10::str("tensor ", i, " of a batch is ", given.scalar_type(), given.sizes(), " on ",
                                           given.device(), ", but the examples had ", wanted.dtype,
                                           at::IntArrayRef(wanted.sizes), " on ", device));
    }
  }
}

void run_node(const FusedGraph& graph, const Choice& choice, bool trains, Frame& frame) {
  const c10::AutoGradMode mode(choice.node->grad_mode && trains);
  choice.kernel(frame);
  for (const ValueId id : choice.node->results) {
    if (id == kNoValue) continue;
    const Value& wanted = graph.values[id];
    at::Tensor& result = frame.values[id];
    const at::IntArrayRef sizes = result.sizes().slice(graph.is_per_trial(id) ? 1 : 0);
    TORCH_CHECK(sizes == wanted.sizes, choice.node->op, " gave the shape ", sizes, ", but ",
                at::IntArrayRef(wanted.sizes), " when it was captured. A shape must not depend on the data.");
    // An operator that was in place kept its argument's type, where its twin may promote it.
    if (result.scalar_type() != wanted.dtype) result = result.to(wanted.dtype);
  }
}

void free_results(const Graph& graph, Frame& frame) {
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.results) {
      if (id != kNoValue) frame.values[id].reset();
    }
  }
}

std::string why_host_is_needed(std::span<const Choice> choices) {
  for (const Choice& choice : choices) {
    if (choice.rule != Rule::kLoop || choice.node->random_site < 0) continue;
    return c10::str("`", base_name(choice.node->op), "` is seeded by the host at every step");
  }
  return {};
}

}  // namespace hfta::fused
