#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/functorch/BatchedFallback.h>
#include <ATen/functorch/BatchedTensorImpl.h>
#include <ATen/functorch/DynamicLayer.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>
#include <c10/util/ScopeExit.h>

#include <map>
#include <mutex>

#include "fused/backend/rules.h"
#include "fused/capture/node_calls.h"
#include "fused/core/errors.h"
#include "fused/core/random.h"
#include "fused/core/tensors.h"
#include "fused/graph/schemas.h"

namespace hfta::fused {
namespace {

void run_batched(const c10::OperatorHandle& op, const FusedGraph& graph, const Node& node, Frame& frame) {
  namespace functorch = at::functorch;
  std::map<ValueId, at::Tensor> copies;
  for (const size_t place : node.writes) {
    copies[node.tensor(place)] = graph.for_each_trial(frame, node.tensor(place)).clone(at::MemoryFormat::Contiguous);
  }
  std::vector<at::Tensor> results;
  {
    const int64_t level = functorch::initAndPushDynamicLayer(functorch::TransformType::Vmap, graph.width(),
                                                             functorch::RandomnessType::Error);
    const auto pop = c10::make_scope_exit([] { functorch::popDynamicLayerAndDeleteMetadata(); });
    const auto batched = [&](ValueId id) {
      return graph.is_per_trial(id) ? functorch::makeBatched(frame.values[id], 0, level) : frame.values[id];
    };
    results = call_node(op, node, graph.arguments(node, 0, batched),
                        [&](ValueId id) { return functorch::makeBatched(copies[id], 0, level); });
  }
  for (at::Tensor& result : results) {
    if (!result.defined()) continue;
    if (const auto* batched = functorch::maybeGetBatchedImpl(result)) {
      result = batched->value().movedim(batched->bdim(), 0);
    } else {
      result = result.expand(with_trials(graph.width(), result.sizes()));
    }
  }
  keep_results(frame, node, results);
}

// No table says which calls have a rule, since an operator may be made of others. So try it on zeros, with LibTorch's
// own loop switched off.
bool has_batching_rule(const c10::OperatorHandle& op, const FusedGraph& graph, const Node& node, c10::Device device) {
  std::string key = node.name + device.str();
  for (const Argument& argument : node.arguments) {
    if (const auto* literal = std::get_if<c10::IValue>(&argument)) key += c10::str(*literal, ";");
  }
  for (const ValueId id : node.inputs()) {
    const Value& value = graph.values[id];
    key += c10::str(at::IntArrayRef(value.sizes), value.dtype, value.needs_gradient, graph.is_per_trial(id));
  }
  static std::mutex mutex;
  static std::map<std::string, bool> known;
  const std::scoped_lock lock(mutex);
  if (const auto found = known.find(key); found != known.end()) return found->second;

  Frame frame = graph.new_frame(device);
  for (const ValueId id : node.inputs()) {
    if (frame.values[id].defined()) continue;
    std::vector<int64_t> sizes = graph.values[id].sizes;
    if (graph.is_per_trial(id)) sizes = with_trials(graph.width(), sizes);
    frame.values[id] = at::zeros(sizes, at::TensorOptions(device).dtype(graph.values[id].dtype));
    frame.values[id].set_requires_grad(graph.values[id].needs_gradient);
  }
  const bool was_enabled = at::functorch::isVmapFallbackEnabled();
  const auto restore = c10::make_scope_exit([=] { at::functorch::setVmapFallbackEnabled(was_enabled); });
  at::functorch::setVmapFallbackEnabled(false);
  try {
    const c10::AutoGradMode mode(node.grad_mode);
    run_batched(op, graph, node, frame);
    return known[key] = true;
  } catch (const std::exception& error) {
    rethrow_if_out_of_memory(error);
    return known[key] = false;
  }
}

}  // namespace

Kernel shared_kernel(const FusedGraph& graph, const Node& node) {
  return [&graph, &node, op = operator_named(node.name)](Frame& frame) { run_shared(op, graph, node, frame); };
}

Kernel batching_kernel(const FusedGraph& graph, const Node& node, c10::Device device) {
  const c10::OperatorHandle op = operator_named(node.name);
  if (node.random_site >= 0 || graph.varies(node) || !has_batching_rule(op, graph, node, device)) return {};
  return [&graph, &node, op](Frame& frame) { run_batched(op, graph, node, frame); };
}

Kernel loop_kernel(const FusedGraph& graph, const Node& node) {
  return [&graph, &node, op = operator_named(node.name)](Frame& frame) {
    std::map<ValueId, std::vector<at::Tensor>> slices;
    for (const ValueId id : node.inputs()) {
      if (!graph.is_per_trial(id)) continue;
      const at::Tensor& all = frame.values[id];  // Some operators refuse a slice of a pack, which has no dense axis.
      slices[id] = (std::ranges::count(all.strides().slice(1), 1) > 0 ? all : all.contiguous()).unbind(0);
    }
    std::vector<std::vector<at::Tensor>> parts(node.results.size());
    for (int64_t slot = 0; slot < graph.width(); ++slot) {
      const auto value_of = [&](ValueId id) { return graph.is_per_trial(id) ? slices[id][slot] : frame.values[id]; };
      const auto copy_of = [&](ValueId id) { return value_of(id).clone(at::MemoryFormat::Contiguous); };
      const std::vector<c10::IValue> stack = graph.arguments(node, slot, value_of);
      const auto run = [&] {
        const std::vector<at::Tensor> results = call_node(op, node, stack, copy_of);
        for (size_t i = 0; i < results.size(); ++i) parts[i].push_back(results[i]);
      };
      if (node.random_site < 0) {
        run();
      } else {
        with_generator(device_of(stack), site_key(frame.keys->on_host[slot], node.random_site), run);
      }
    }
    for (size_t i = 0; i < parts.size(); ++i) {
      if (node.results[i] == kNoValue) continue;
      const at::Tensor& all = frame.values[node.results[i]] = at::stack(parts[i]);
      if (all.requires_grad())
        all.register_hook([](const at::Tensor& slopes) { return slopes.defined() ? slopes.contiguous() : slopes; });
    }
  };
}

}  // namespace hfta::fused
