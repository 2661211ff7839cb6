#include "fused/run/choice.h"

#include <algorithm>
#include <array>
#include <map>

#include "fused/cpu/vector.h"
#include "fused/cuda/ops/ops.h"
#include "fused/lanes/lane_op.h"
#include "fused/rules/rules.h"

namespace hfta::fused {
namespace {

// The cost of a step through ATen, in multiply-adds of a whole vector. docs/performance.md has the measurements.
constexpr double kAtenCostPerStep = 3.2e5;
constexpr double kAtenCostPerVector = 1.75;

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

// The multiply-adds of one trial's forward pass, or -1 if some weight is used by an operator with no lane kernel.
int64_t lane_work(const Capture& capture) {
  const FusedGraph graph(capture.structure->passes[0].graph, std::array{capture.literals.data()});
  int64_t work = 0;
  for (const Node& node : graph.nodes) {
    if (!has_lane_kernel(graph, node)) {
      const std::vector<ValueId> inputs = node.inputs();
      if (std::ranges::find_first_of(inputs, graph.weights) != inputs.end()) return -1;
    } else if (node.op == "aten::linear") {
      work += graph.values[node.results[0]].count() * graph.values[node.tensor(1)].sizes[1];
    }
  }
  return work;
}

int64_t bytes_of(const WeightInfo& weight) {
  return weight.count() * static_cast<int64_t>(c10::elementSize(weight.dtype));
}

// One trial's activations in a pass, with their gradients.
int64_t value_bytes(const Graph& graph) {
  int64_t bytes = 0;
  for (const Node& node : graph.nodes) {
    for (const ValueId id : node.results) {
      if (id == kNoValue) continue;
      const Value& value = graph.values[id];
      bytes += value.count() * static_cast<int64_t>(c10::elementSize(value.dtype)) * (value.needs_gradient ? 2 : 1);
    }
  }
  return bytes;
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

bool takes_cuda_kernels(const FuserOptions& options) {
  return options.kernels == Kernels::kCuda || (options.device.is_cuda() && options.kernels != Kernels::kAten);
}

}  // namespace

std::vector<Choice> choose_rules(const FusedGraph& graph, Backend backend, c10::Device device) {
  std::vector<Choice> choices;
  choices.reserve(graph.nodes.size());
  for (const Node& node : graph.nodes) choices.push_back(choose_rule(graph, node, backend, device));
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
  const int64_t work = lane_work(capture);
  if (work < 0 || estimate_bytes(*capture.structure, Backend::kLanes, 1, c10::kCPU) > kMostBytesOnCpu)
    return Backend::kAten;
  // A pack costs the same however many of its lanes are in use.
  const int64_t trials = std::min(waiting, choose_width(*capture.structure, Backend::kLanes, options));
  const double share = static_cast<double>(trials) / static_cast<double>(cpu::lanes());
  const auto on_lanes = static_cast<double>(work);
  return on_lanes <= kAtenCostPerStep + kAtenCostPerVector * share * on_lanes ? Backend::kLanes : Backend::kAten;
}

int64_t choose_width(const Structure& structure, Backend backend, const FuserOptions& options) {
  if (backend == Backend::kLanes) return options.width > 0 ? std::min(options.width, cpu::lanes()) : cpu::lanes();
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
  return {.usual = std::clamp<int64_t>(usual, 1, fitting), .fitting = fitting};
}

int64_t store_bytes(std::span<const WeightInfo> weights) {
  int64_t bytes = 0;  // A trained weight has a gradient and two moments.
  for (const WeightInfo& weight : weights) bytes += bytes_of(weight) * (weight.phase < 0 ? 1 : 4);
  return bytes;
}

int64_t estimate_bytes(const Structure& structure, Backend backend, int64_t width, c10::Device device) {
  const int64_t store = store_bytes(structure.weights);
  int64_t trained = 0;
  for (const WeightInfo& weight : structure.weights) trained += weight.phase < 0 ? 0 : bytes_of(weight);
  int64_t all_passes = 0;
  int64_t training = 0;  // The largest pass, with the gradients that autograd makes before they go to the store.
  int64_t evaluation = 0;
  for (const Structure::Pass& pass : structure.passes) {
    const int64_t bytes = value_bytes(pass.graph);
    all_passes += bytes;
    if (pass.phase == kEvaluation) {
      evaluation = std::max(evaluation, bytes);
    } else {
      training = std::max(training, bytes + trained);
    }
  }
  if (backend == Backend::kLanes) return (store + all_passes) * cpu::lanes();
  // A GPU keeps the memory of its graphs while it evaluates.
  return width * (store + (device.is_cpu() ? std::max(training, evaluation) : training + evaluation));
}

}  // namespace hfta::fused
