#include "fused/cpu/lanes/pooling.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "fused/cpu/lanes/operators.h"
#include "fused/cpu/lanes/sliding.h"
#include "fused/graph/schemas.h"

namespace hfta::fused::lanes {
namespace {

// With factors that make means.
cpu::Windows flattened(const Sliding& sliding) {
  cpu::Windows windows{.inputs = sliding.places};
  std::vector<int> visits(sliding.places);
  for (const std::vector<Sliding::Link>& window : sliding.windows) {
    for (const Sliding::Link& link : window) {
      windows.places.push_back(link.place);
      ++visits[link.place];
    }
    windows.ends.push_back(static_cast<int32_t>(windows.places.size()));
    windows.factors.push_back(1 / static_cast<float>(window.size()));
  }
  windows.partition = std::ranges::count(visits, 1) == sliding.places;
  return windows;
}

std::optional<Pooling> pool_of(const Graph& graph, const Node& node, std::string_view name) {
  enum Place : size_t { kKernel = 1, kStride, kPadding, kDilation, kCountsPadding = 5, kDivisor };
  const bool is_max = name.starts_with("max"), is_adaptive = name.starts_with("adaptive");
  const auto axes = static_cast<size_t>(name[name.size() - 2] - '0');
  const at::IntArrayRef in = graph.values[node.tensor(0)].sizes, out = graph.values[node.results[0]].sizes;
  Sliding sliding, with_padding;
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t places = in[in.size() - axes + axis], windows = out[out.size() - axes + axis];
    if (is_adaptive) {
      sliding = sliding.then(Sliding::adaptive(places, windows));
      continue;
    }
    const int64_t kernel = for_axis(node, kKernel, axis), padding = for_axis(node, kPadding, axis);
    const int64_t stride = constant(node, kStride).toListRef().empty() ? kernel : for_axis(node, kStride, axis);
    const int64_t dilation = is_max ? for_axis(node, kDilation, axis) : 1;
    sliding = sliding.then(Sliding::along({places, windows, kernel, stride, padding, dilation}));
    with_padding = with_padding.then(Sliding::along({places + 2 * padding, windows, kernel, stride, 0}));
  }
  if (std::ranges::any_of(sliding.windows, [](const auto& window) { return window.empty(); })) return std::nullopt;

  Pooling pooling{is_max ? Pooling::Kind::kFirstLargest : Pooling::Kind::kSum, flattened(sliding)};
  if (is_max || is_adaptive) return pooling;
  if (node.is(kCountsPadding, true)) pooling.windows.factors = flattened(with_padding).factors;
  if (axes > 1 && constant(node, kDivisor).isInt()) {
    std::ranges::fill(pooling.windows.factors, 1 / static_cast<float>(constant(node, kDivisor).toInt()));
  }
  return pooling;
}

// An adaptive pool, to one window or to all of them along each axis.
Pooling reduction_of(const Graph& graph, const Node& node, std::string_view name) {
  const std::vector<int64_t>& sizes = graph.values[node.tensor(0)].sizes;
  std::set<int64_t> axes;  // None stands for all.
  if (constant(node, 1).isList()) {
    for (const int64_t axis : constant(node, 1).toIntVector())
      axes.insert(c10::maybe_wrap_dim(axis, std::ssize(sizes)));
  }
  Sliding sliding;
  for (int64_t axis = axes.empty() ? 0 : *axes.begin(); axis < std::ssize(sizes); ++axis) {
    sliding = sliding.then(Sliding::adaptive(sizes[axis], axes.empty() || axes.contains(axis) ? 1 : sizes[axis]));
  }
  Pooling pooling{name == "amax" ? Pooling::Kind::kAllLargest : Pooling::Kind::kSum, flattened(sliding)};
  if (name == "sum") std::ranges::fill(pooling.windows.factors, 1);
  return pooling;
}

}  // namespace

std::optional<Pooling> pooling_of(const Graph& graph, const Node& node) {
  static const std::set<std::string_view> pools = {"max_pool1d",          "max_pool2d",          "max_pool3d",
                                                   "avg_pool1d",          "avg_pool2d",          "avg_pool3d",
                                                   "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d"};
  static const std::set<std::string_view> reductions = {"aten::sum", "aten::sum.dim_IntList", "aten::mean",
                                                        "aten::mean.dim", "aten::amax"};
  const std::string_view name = base_name(node.op);
  if (pools.contains(name)) return pool_of(graph, node, name);
  if (reductions.contains(node.op) && graph.values[node.tensor(0)].dtype == at::kFloat) {
    return reduction_of(graph, node, name);
  }
  return std::nullopt;
}

}  // namespace hfta::fused::lanes
