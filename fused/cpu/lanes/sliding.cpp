#include "fused/cpu/lanes/sliding.h"

#include <algorithm>

#include "fused/core/divide_up.h"

namespace hfta::fused::lanes {
namespace {

Sliding::Link link_of(int64_t tap, int64_t place) { return {static_cast<int32_t>(tap), static_cast<int32_t>(place)}; }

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

std::optional<Pooling> pool_of(const Graph& graph, const Node& node, const op::Pool& pool) {
  if (node.results.size() > 1) return std::nullopt;  // It gives indices.
  const size_t axes = pool.axes;
  const at::IntArrayRef in = graph.values[node.tensor(0)].sizes, out = graph.values[node.results[0]].sizes;
  Sliding sliding, with_padding;
  for (size_t axis = 0; axis < axes; ++axis) {
    const int64_t places = in[in.size() - axes + axis], windows = out[out.size() - axes + axis];
    if (pool.is_adaptive) {
      sliding = sliding.then(Sliding::adaptive(places, windows));
      continue;
    }
    const int64_t kernel = pool.kernel[axis], padding = pool.padding[axis], stride = pool.stride[axis];
    sliding = sliding.then(Sliding::along({places, windows, kernel, stride, padding, pool.dilation[axis]}));
    with_padding = with_padding.then(Sliding::along({places + 2 * padding, windows, kernel, stride, 0}));
  }
  if (std::ranges::any_of(sliding.windows, [](const auto& window) { return window.empty(); })) return std::nullopt;

  Pooling pooling{pool.is_max ? Pooling::Kind::kFirstLargest : Pooling::Kind::kSum, flattened(sliding)};
  if (pool.is_max || pool.is_adaptive) return pooling;
  if (pool.counts_padding) pooling.windows.factors = flattened(with_padding).factors;
  if (pool.divisor) std::ranges::fill(pooling.windows.factors, 1 / static_cast<float>(*pool.divisor));
  return pooling;
}

// An adaptive pool, to one window or to all of them along each axis.
Pooling reduction_of(const std::vector<int64_t>& sizes, const op::Reduction& reduction) {
  Sliding sliding;
  for (int64_t axis = reduction.axes.empty() ? 0 : reduction.axes[0]; axis < std::ssize(sizes); ++axis) {
    const bool is_reduced = std::ranges::binary_search(reduction.axes, axis);
    sliding = sliding.then(Sliding::adaptive(sizes[axis], is_reduced ? 1 : sizes[axis]));
  }
  Pooling pooling{reduction.kind == op::Reduction::kMax ? Pooling::Kind::kAllLargest : Pooling::Kind::kSum,
                  flattened(sliding)};
  if (reduction.kind == op::Reduction::kSum) std::ranges::fill(pooling.windows.factors, 1);
  return pooling;
}

}  // namespace

Sliding Sliding::along(const Axis& axis) {
  Sliding sliding{axis.kernel, axis.places, std::vector<std::vector<Link>>(axis.windows)};
  for (int64_t window = 0; window < axis.windows; ++window) {
    for (int64_t tap = 0; tap < axis.kernel; ++tap) {
      const int64_t place = window * axis.stride - axis.padding + tap * axis.dilation;
      if (place >= 0 && place < axis.places) sliding.windows[window].push_back(link_of(tap, place));
    }
  }
  return sliding;
}

Sliding Sliding::adaptive(int64_t places, int64_t windows) {
  Sliding sliding{1, places, std::vector<std::vector<Link>>(windows)};
  for (int64_t window = 0; window < windows; ++window) {
    for (int64_t place = window * places / windows; place < divide_up((window + 1) * places, windows); ++place) {
      sliding.windows[window].push_back(link_of(0, place));
    }
  }
  return sliding;
}

Sliding Sliding::then(const Sliding& inner) const {
  Sliding both{taps * inner.taps, places * inner.places, {}};
  for (const std::vector<Link>& outer_window : windows) {
    for (const std::vector<Link>& inner_window : inner.windows) {
      std::vector<Link>& window = both.windows.emplace_back();
      for (const Link& a : outer_window) {
        for (const Link& b : inner_window) {
          window.push_back(link_of(a.tap * inner.taps + b.tap, a.place * inner.places + b.place));
        }
      }
    }
  }
  return both;
}

Sliding Sliding::transposed() const {
  Sliding other{taps, std::ssize(windows), std::vector<std::vector<Link>>(places)};
  for (int64_t window = 0; window < std::ssize(windows); ++window) {
    for (const Link& link : windows[window]) other.windows[link.place].push_back(link_of(link.tap, window));
  }
  return other;
}

std::optional<Pooling> pooling_of(const Graph& graph, const Node& node) {
  if (const auto* pool = node.as<op::Pool>()) return pool_of(graph, node, *pool);
  const auto* reduction = node.as<op::Reduction>();
  if (!reduction || graph.values[node.tensor(0)].dtype != at::kFloat) return std::nullopt;
  return reduction_of(graph.values[node.tensor(0)].sizes, *reduction);
}

}  // namespace hfta::fused::lanes
