#include "fused/plan/choice.h"

#include <algorithm>

namespace hfta::fused {
namespace {

constexpr int64_t kMostAtenWidthOnCpu = 16;
constexpr int64_t kMostBytesOnCpu = int64_t{256} << 20;
// On a CPU, one grouped convolution is no faster than its groups one by one, and often slower. It saves only calls,
// which matter up to about this many numbers in a trial's result.
constexpr int64_t kMostFusedConvolutionOnCpu = int64_t{1} << 13;
// A step over this much memory keeps a large GPU busy for a millisecond or more, so launching it costs little.
constexpr int64_t kUsualBytesOnGpu = int64_t{2} << 30;

bool has_large_convolution(const Structure& structure) {
  return std::ranges::any_of(structure.passes, [](const Structure::Pass& pass) {
    return pass.phase != kEvaluation && std::ranges::any_of(pass.graph.nodes, [&](const Node& node) {
             return node.as<op::Convolution>() &&
                    pass.graph.values[node.results[0]].count() > kMostFusedConvolutionOnCpu;
           });
  });
}

// An array reads a frozen base once for all its trials, so the larger that is, the wider it pays to be.
int64_t usual_bytes_on_cpu(const Structure& structure) {
  const Graph& graph = structure.passes[0].graph;
  int64_t frozen = 0;
  for (const Node& node : graph.nodes) {
    if (node.as<op::Linear>() && std::ranges::count(graph.constants, node.tensor(op::Linear::kWeight)) > 0)
      frozen += graph.values[node.tensor(op::Linear::kWeight)].count() * int64_t{sizeof(float)};
  }
  return std::max(kMostBytesOnCpu, 16 * frozen);
}

// At most `trials`, and no more than a core's share, so that an array leaves no core idle.
int64_t within_share_of_core(int64_t trials, const FuserOptions& options) {
  const bool is_our_choice = options.device.is_cpu() && options.kernels == kAutoKernels && options.width == 0;
  return is_our_choice && options.trials_per_core > 0 ? std::min(trials, options.trials_per_core) : trials;
}

bool pack_fits(const Structure& structure, const Backend& backend, int64_t width, const FuserOptions& options) {
  return options.memory == 0 ||
         backend.estimate_bytes(structure, width, options.device) <= std::max(options.memory, kMostBytesOnCpu);
}

// Where packs come in several sizes, small ones keep more cores busy and need less memory.
int64_t pack_width(const Structure& structure, const Backend& backend, const FuserOptions& options) {
  int64_t wanted = options.width > 0 ? options.width : backend.largest_pack();
  if (options.width == 0 && options.trials_per_core > 0) wanted = backend.pack_size(options.trials_per_core);
  return std::min(wanted, backend.pack_size(pack_fits(structure, backend, wanted, options) ? wanted : 1));
}

// With its time.
std::pair<double, const Backend*> fastest(const Capture& capture, int64_t trials, const PlanOptions& options) {
  const Structure& structure = *capture.structure;
  const FusedGraph graph(structure.passes[0].graph, std::array{capture.literals.data()});
  std::vector<std::pair<double, const Backend*>> times;
  for (const Backend* backend : options.backends) {
    const bool fits = backend == options.backends.back() ||
                      (backend->can_run(structure) && pack_fits(structure, *backend, 1, options));
    times.emplace_back(fits ? backend->estimate_time(graph, trials, /*copies_weights=*/false) : INFINITY, backend);
  }
  return std::ranges::min(times, {}, &std::pair<double, const Backend*>::first);
}

}  // namespace

// It compares them on as many trials as the largest pack would take.
const Backend& choose_backend(const Capture& capture, int64_t waiting, const PlanOptions& options) {
  const Structure& structure = *capture.structure;
  const Backend &first = *options.backends.front(), &last = *options.backends.back();
  if (&first == &last || !first.can_run(structure)) return last;
  if (options.kernels == first.name()) return first;
  const int64_t trials = within_share_of_core(std::min(waiting, choose_width(structure, first, options)), options);
  return *fastest(capture, trials, options).second;
}

int64_t trials_in_pack(const Capture& capture, const Backend& backend, int64_t waiting, const PlanOptions& options) {
  const int64_t trials = std::min(waiting, choose_width(*capture.structure, backend, options));
  const int64_t narrow = backend.pack_size(1);
  if (options.kernels != kAutoKernels || options.width > 0 || trials <= narrow || trials == backend.largest_pack()) {
    return trials;
  }
  const double apart = fastest(capture, narrow, options).first + fastest(capture, trials - narrow, options).first;
  return apart < fastest(capture, trials, options).first ? narrow : trials;
}

int64_t choose_width(const Structure& structure, const Backend& backend, const PlanOptions& options) {
  if (backend.largest_pack() > 0) return pack_width(structure, backend, options);
  return options.width > 0 ? options.width : predict_widths(structure, backend, options).usual;
}

PredictedWidths predict_widths(const Structure& structure, const Backend& backend, const PlanOptions& options) {
  const bool on_cpu = options.device.is_cpu();
  const int64_t per_trial = backend.estimate_bytes(structure, 1, options.device);
  const int64_t fitting = std::clamp<int64_t>(options.memory > 0 ? options.memory / per_trial : kMostAutomaticWidth, 1,
                                              kMostAutomaticWidth);
  if (on_cpu && has_large_convolution(structure)) return {.usual = 1, .fitting = fitting};
  const int64_t usual =
      on_cpu ? std::min(usual_bytes_on_cpu(structure) / per_trial, kMostAtenWidthOnCpu) : kUsualBytesOnGpu / per_trial;
  return {.usual = std::clamp<int64_t>(within_share_of_core(usual, options), 1, fitting), .fitting = fitting};
}

}  // namespace hfta::fused
