#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "fused/cpu/kernels/pool.h"
#include "fused/graph/graph.h"

namespace hfta::fused::lanes {

// The windows of a convolution or a pool, over one axis or several. They leave out the padding.
struct Sliding {
  struct Link {
    int32_t tap = 0;  // Of the kernel.
    int32_t place = 0;
    auto operator<=>(const Link&) const = default;
  };

  int64_t taps = 1;
  int64_t places = 1;
  std::vector<std::vector<Link>> windows = {{Link()}};  // These defaults are for no axes.

  struct Axis {
    int64_t places, windows, kernel, stride, padding, dilation = 1;
  };
  [[nodiscard]] static Sliding along(const Axis& axis);
  // As adaptive pools divide an axis.
  [[nodiscard]] static Sliding adaptive(int64_t places, int64_t windows);

  // Over these axes and then those of `inner`.
  [[nodiscard]] Sliding then(const Sliding& inner) const;
  // With windows and places exchanged: for each place, the windows that hold it.
  [[nodiscard]] Sliding transposed() const;
};

// A pool, or a sum, mean or maximum over some axes.
struct Pooling {
  enum class Kind { kSum, kFirstLargest, kAllLargest };

  Kind kind = Kind::kSum;
  cpu::Windows windows;
};

// Nothing for any other node.
[[nodiscard]] std::optional<Pooling> pooling_of(const Graph& graph, const Node& node);

}  // namespace hfta::fused::lanes
