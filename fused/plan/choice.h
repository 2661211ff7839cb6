#pragma once

#include <vector>

#include "fused/capture/capture.h"
#include "fused/fuser.h"
#include "fused/graph/fused_graph.h"
#include "fused/plan/width_controller.h"

// Which rule runs a node, which backend runs an array, and how wide it is. All go by shapes and never by timing, so
// that a sweep repeats exactly.
namespace hfta::fused {

struct Choice {
  const Node* node = nullptr;
  Rule rule = Rule::kLoop;
  Kernel kernel;  // Empty for kLane.
};

// The best rule for each node, in an order in which they can run. The shared ones come first.
[[nodiscard]] std::vector<Choice> choose_rules(const FusedGraph& graph, Backend backend, c10::Device device);

[[nodiscard]] inline Layout layout_of(Backend backend) {
  return backend == Backend::kLanes ? Layout::kLanes : Layout::kRows;
}

// `wanted`, which is not kUnfused, if it can run this many trials on this machine. Otherwise the best that can.
[[nodiscard]] Backend usable_backend(const Structure& structure, Backend wanted, int64_t width,
                                     const FuserOptions& options);

// For the next array, when `waiting` compatible trials have none yet.
[[nodiscard]] Backend choose_backend(const Capture& capture, int64_t waiting, const FuserOptions& options);
[[nodiscard]] int64_t choose_width(const Structure& structure, Backend backend, const FuserOptions& options);

// For a backend other than lanes, if the options leave the width to us.
[[nodiscard]] PredictedWidths predict_widths(const Structure& structure, Backend backend, const FuserOptions& options);

}  // namespace hfta::fused
