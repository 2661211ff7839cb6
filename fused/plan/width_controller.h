#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>

namespace hfta::fused {

// No array is wider unless the user asks for it. Beyond this, building the modules takes longer than wider steps save.
inline constexpr int64_t kMostAutomaticWidth = 2048;

// What the graph alone says of a kind of array.
struct PredictedWidths {
  int64_t usual = 1;    // Likely to keep the device busy.
  int64_t fitting = 1;  // The most whose memory fits.
};

// What one array did.
struct Measurement {
  int64_t width = 0;
  std::optional<double> throughput;   // Trial-steps per second. Empty if it took too few steps to tell.
  int64_t peak_bytes = 0;             // 0 if unknown.
  std::optional<double> utilisation;  // Of the device, from 0 to 1.
};

// Widens each kind of array until its throughput stops growing or its memory runs out. It starts at the usual width,
// so no trials are spent on narrow probes. It only sees numbers: it reads no clock and knows no device.
class WidthController {
 public:
  // One array may take `memory` bytes.
  explicit WidthController(int64_t memory) : memory_(memory) {}

  struct Advice {
    int64_t width = 1;      // From 1 to `waiting`.
    bool is_probe = false;  // Whether the next advice depends on how this array does.
  };

  // For the next array, when `waiting` trials of a kind have none yet.
  [[nodiscard]] Advice advise(size_t kind, const PredictedWidths& predicted, int64_t waiting) const;

  void record(size_t kind, const Measurement& measurement);
  // An array of this width ran out of memory with the device to itself.
  void record_too_wide(size_t kind, int64_t width);

 private:
  struct History {
    std::map<int64_t, Measurement> by_width;
    int64_t too_wide = kMostAutomaticWidth * 2;
  };

  [[nodiscard]] int64_t most_that_fit(const History& history, const PredictedWidths& predicted) const;

  int64_t memory_;
  std::map<size_t, History> kinds_;
};

}  // namespace hfta::fused
