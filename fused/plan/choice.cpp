#include "fused/plan/choice.h"

#include <algorithm>
#include <map>

#include "fused/backend/guards.h"
#include "fused/backend/rules.h"
#include "fused/cpu/kernels/vector.h"
#include "fused/cpu/lanes/lane_op.h"
#include "fused/cuda/ops/ops.h"
#include "fused/plan/estimates.h"

namespace hfta::fused {
namespace {

constexpr int64_t kMostAtenWidthOnCpu = 16;
constexpr int64_t kMostBytesOnCpu = int64_t{256} << 20;
// On a CPU, one grouped convolution is no faster than its groups one by one, and often slower. It saves only calls,
// which matter up to about this many numbers in a trial's result.
constexpr int64_t kMostFusedConvolutionOnCpu = int64_t{1} << 13;
// A step over this much memory keeps a large GPU busy for a millisecond or more, so launching it costs little.
constexpr int64_t kUsualBytesOnGpu = int64_t{2} << 30;

Choice choose_rule(const FusedGraph& graph, const Node& node, Backend backend, c10::Device device) {
  if (graph.is_shared(node)) return {&node, Rule::kShared, shared_kernel(graph, node)};
  if (backend == Backend::kLanes && has_lane_kernel(graph, node)) return {&node, Rule::kLane};
  if (backend == Backend::kCuda) {
    if (Kernel kernel = cuda::kernel_for(graph, node)) return {&node, Rule::kCuda, std::move(kernel)};
  }
  if (Kernel kernel = aten_kernel(graph, node)) return {&node, Rule::kAten, std::move(kernel)};
  if (Kernel kernel = batching_kernel(graph, node, device)) return {&node, Rule::kBatching, std::move(kernel)};
  return {&node, Rule::kLoop, loop_kernel(graph, node)};
}

bool fits_lanes(const Structure& structure, c10::Device device) {
  return device.is_cpu() && !half_type_of(structure.precision) &&
         std::ranges::all_of(structure.weights,
                             [](const WeightInfo& weight) { return weight.phase < 0 || weight.dtype == at::kFloat; });
}

bool has_large_convolution(const Structure& structure) {
  return std::ranges::any_of(structure.passes, [](const Structure::Pass& pass) {
    return pass.phase != kEvaluation && std::ranges::any_of(pass.graph.nodes, [&](const Node& node) {
             return node.op.starts_with("aten::conv") &&
                    pass.graph.values[node.results[0]].count() > kMostFusedConvolutionOnCpu;
           });
  });
}

// Each change between lanes and ATen costs copies. So shared nodes come first, and then the two take turns, each
// running all that it can. A batch norm's count of its steps, say, does not split the layers around it.
void sort_into_turns(const FusedGraph& graph, std::vector<Choice>& choices) {
  std::vector<int> made_in(graph.values.size());
  std::map<const Node*, int> turns;
  for (const Choice& choice : choices) {
    int turn = 0;
    for (const ValueId id : choice.node->inputs()) turn = std::max(turn, made_in[id]);
    if (turn % 2 != (choice.rule == Rule::kLane)) ++turn;
    for (const ValueId id : choice.node->results) {
      if (id != kNoValue) made_in[id] = turn;
    }
    turns[choice.node] = choice.rule == Rule::kShared ? -1 : turn;
  }
  std::ranges::stable_sort(choices, {}, [&](const Choice& choice) { return turns[choice.node]; });
}

// At most `trials`, and no more than a core's share, so that an array leaves no core idle.
int64_t within_share_of_core(int64_t trials, const FuserOptions& options) {
  const bool is_our_choice = options.device.is_cpu() && options.kernels == Kernels::kAuto && options.width == 0;
  return is_our_choice && options.trials_per_core > 0 ? std::min(trials, options.trials_per_core) : trials;
}

bool pack_fits(const Structure& structure, int64_t width, const FuserOptions& options) {
  return options.memory == 0 ||
         estimate_bytes(structure, Backend::kLanes, width, c10::kCPU) <= std::max(options.memory, kMostBytesOnCpu);
}

// Where there is a choice of vectors, narrow ones keep more cores busy and need less memory.
int64_t pack_width(const Structure& structure, const FuserOptions& options) {
  int64_t wanted = options.width > 0 ? options.width : cpu::lanes();
  if (options.width == 0 && options.trials_per_core > 0) wanted = cpu::lanes_for(options.trials_per_core);
  return std::min(wanted, cpu::lanes_for(pack_fits(structure, wanted, options) ? wanted : 1));
}

bool takes_cuda_kernels(const FuserOptions& options) {
  return options.kernels == Kernels::kCuda || (options.device.is_cuda() && options.kernels != Kernels::kAten);
}

}  // namespace

std::vector<Choice> choose_rules(const FusedGraph& graph, Backend backend, c10::Device device) {
  std::vector<Choice> choices;
  choices.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) choices.push_back(choose_rule(graph, node, backend, device));
  for (Choice& choice : choices) {  // Our own kernels assert nothing.
    if (!device.is_cpu() && choice.rule != Rule::kCuda) choice.kernel = guarded(choice.kernel, graph, *choice.node);
  }
  sort_into_turns(graph, choices);
  return choices;
}

Backend usable_backend(const Structure& structure, Backend wanted, int64_t width, const FuserOptions& options) {
  if (wanted == Backend::kLanes && width <= cpu::lanes() && fits_lanes(structure, options.device)) return wanted;
  return takes_cuda_kernels(options) ? Backend::kCuda : Backend::kAten;
}

Backend choose_backend(const Capture& capture, int64_t waiting, const FuserOptions& options) {
  if (takes_cuda_kernels(options)) return Backend::kCuda;
  if (options.kernels == Kernels::kAten || !fits_lanes(*capture.structure, options.device)) return Backend::kAten;
  if (options.kernels == Kernels::kLanes) return Backend::kLanes;
  if (!pack_fits(*capture.structure, 1, options)) return Backend::kAten;
  const int64_t trials = std::min(waiting, choose_width(*capture.structure, Backend::kLanes, options));
  return lanes_pay(capture, within_share_of_core(trials, options)) ? Backend::kLanes : Backend::kAten;
}

int64_t choose_width(const Structure& structure, Backend backend, const FuserOptions& options) {
  if (backend == Backend::kLanes) return pack_width(structure, options);
  return options.width > 0 ? options.width : predict_widths(structure, backend, options).usual;
}

PredictedWidths predict_widths(const Structure& structure, Backend backend, const FuserOptions& options) {
  const bool on_cpu = options.device.is_cpu();
  const int64_t per_trial = estimate_bytes(structure, backend, 1, options.device);
  const int64_t fitting = std::clamp<int64_t>(options.memory > 0 ? options.memory / per_trial : kMostAutomaticWidth, 1,
                                              kMostAutomaticWidth);
  if (on_cpu && backend != Backend::kCuda && has_large_convolution(structure)) return {.usual = 1, .fitting = fitting};
  const int64_t usual =
      on_cpu ? std::min(kMostBytesOnCpu / per_trial, kMostAtenWidthOnCpu) : kUsualBytesOnGpu / per_trial;
  return {.usual = std::clamp<int64_t>(within_share_of_core(usual, options), 1, fitting), .fitting = fitting};
}

}  // namespace hfta::fused
