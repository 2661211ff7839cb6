#include <ATen/core/dispatch/Dispatcher.h>

#include <map>

#include "fused/cpu/lanes/operators.h"
#include "fused/graph/schemas.h"

namespace hfta::fused::lanes {
namespace {

bool is_gather(const FusedGraph& graph, const Node& node) {
  return node.as<op::Gather>() && std::ranges::all_of(node.inputs(), [&](ValueId id) {
           return graph.values[id].dtype == at::kFloat || !graph.is_per_trial(id);
         });
}

// It runs the operator on the numbers of its elements, which count from 1, and copies by the result. With indices from
// the batch it does so at every pass, but once for all trials.
class GatherOp : public LaneOp {
 public:
  GatherOp(const Node& node, Workspace& workspace)
      : LaneOp(workspace),
        graph_(workspace.graph()),
        node_(node),
        y_(workspace.vectors(node.results[0])),
        dy_(workspace.gradient(node.results[0])) {
    int64_t first = 1;
    for (const ValueId id : node.inputs()) {
      const Value& value = workspace.value(id);
      if (value.dtype != at::kFloat) {
        is_fixed_ &= std::ranges::count(graph_.constants, id) > 0;
      } else if (!sources_.contains(id)) {
        sources_[id] = {workspace.vectors(id), workspace.gradient_target(id), first,
                        numbered(value.sizes, first).to(at::kDouble)};
        first += value.count();
      }
    }
    const std::optional<size_t> fill = node.as<op::Gather>()->fill;
    filling_ = workspace.scratch(1);
    if (fill) std::copy_n(per_lane(graph_, node.arguments[*fill]).begin(), simd_.lanes(), filling_);
  }

  void forward(const Frame& frame) override {
    if (!is_fixed_ || !std::exchange(has_runs_, true)) find_runs(frame);
    cpu::gather(simd_, fills_, filling_, y_);
    for (const auto& [id, source] : sources_) cpu::gather(simd_, source.runs, source.x, y_);
  }

  void backward(const Frame& /*frame*/, VectorOptimizer* /*optimizer*/) override {
    for (const auto& [id, source] : sources_) {
      clear(source.dx, graph_.values[id].count());
      if (source.dx) cpu::gather_backward(simd_, source.runs, dy_, source.dx);
    }
  }

 private:
  struct Source {
    const float* x = nullptr;
    float* dx = nullptr;
    int64_t first = 0;
    at::Tensor numbers;  // Real ones, since some of the operators take no others.
    std::vector<cpu::CopyRun> runs;
  };

  void find_runs(const Frame& frame) {
    std::vector<c10::IValue> stack = graph_.arguments(
        node_, 0, [&](ValueId id) { return sources_.contains(id) ? sources_.at(id).numbers : frame.values[id]; });
    if (const std::optional<size_t> fill = node_.as<op::Gather>()->fill) stack[*fill] = 0.0;
    operator_named(node_.name).callBoxed(stack);
    const at::Tensor picked = stack[0].toTensor().to(at::kInt);
    fills_ = copy_runs_of(picked, 0, 1);
    for (auto& [id, source] : sources_) {
      source.runs = copy_runs_of(picked, source.first, source.numbers.numel());
      if (is_fixed_) source.numbers.reset();
    }
  }

  const FusedGraph& graph_;
  const Node& node_;
  float* y_;
  const float* dy_;
  std::map<ValueId, Source> sources_;
  float* filling_ = nullptr;
  std::vector<cpu::CopyRun> fills_;
  bool is_fixed_ = true;
  bool has_runs_ = false;
};

}  // namespace

const Family kGather{is_gather, make<GatherOp>};

}  // namespace hfta::fused::lanes
