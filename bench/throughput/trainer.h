#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "bench/throughput/learner.h"
#include "bench/throughput/workloads.h"
#include "fused/fuser.h"

namespace hfta::bench {

// How a workload's trials train. By default, in the arrays that a sweep would plan.
struct Method {
  fused::Precision precision = fused::Precision::kFp32;
  bool serial = false;  // Each alone in plain LibTorch.
  // All in one array, in which each trial runs the layers of this many of the first blocks by itself.
  std::optional<int64_t> unfused_blocks;
};

// GFLOP/s of nothing but multiply-adds, on that many threads at once.
[[nodiscard]] double measure_peak(int64_t threads, double seconds);

// The arrays of a workload's trials, each trial with a learning rate of its own, and random batches on the device.
class Trainer {
 public:
  // On a CPU, `options.threads` train at once. Throws std::runtime_error if the trials do not fuse.
  Trainer(const Workload& workload, const fused::FuserOptions& options, const Method& method);

  // Trial-steps per second, over a few steps of every array or for `seconds`, whichever is longer.
  double measure(double seconds);

  // As fused::Array::why_eager, for the first array that has a reason.
  [[nodiscard]] std::string why_eager() const;

  [[nodiscard]] int64_t flops() const { return flops_; }  // Of one trial-step: see flops.h.
  [[nodiscard]] int64_t widest_array() const { return widest_array_; }
  [[nodiscard]] int64_t trials_on_lanes() const { return trials_on_lanes_; }

 private:
  using Learners = std::vector<std::unique_ptr<Learner>>;

  Learners make_arrays(std::span<const fused::Recipe> recipes, fused::Fuser& fuser, int64_t threads, bool as_one);

  int64_t flops_ = 0;
  int64_t widest_array_ = 1;
  int64_t trials_on_lanes_ = 0;
  std::vector<fused::Batch> batches_;
  size_t steps_ = 0;              // Between two waits for the device.
  std::vector<Learners> shares_;  // One per thread.
};

}  // namespace hfta::bench
