#include "fused/cpu/lanes/sliding.h"

#include "fused/core/divide_up.h"

namespace hfta::fused::lanes {
namespace {

Sliding::Link link_of(int64_t tap, int64_t place) { return {static_cast<int32_t>(tap), static_cast<int32_t>(place)}; }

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

}  // namespace hfta::fused::lanes
