#pragma once

#include <functional>
#include <string>
#include <vector>

#include "fused/core/task.h"
#include "fused/cuda/runtime.h"

namespace hfta::fused::cuda {

// Replays a step of training or evaluation as a CUDA graph, with one graph per batch shape. The first step of a shape
// runs call by call. It is a real step, so the warm-up leaves no state to restore. The second is recorded, and replayed
// from then on.
class Replay {
 public:
  // It must keep all that it changes in the device's memory, and do the same calls for every batch of one shape.
  using Step = std::function<void(const Batch&)>;

  explicit Replay(c10::Device device) : device_(device), recorder_(runtime().make_recorder(device)) {}

  // Takes one step. Call it during a Turn.
  void run(const Batch& batch, const Step& step);

  // From now on, run every step call by call. A recording that fails does this too.
  void give_up(std::string reason) { why_eager_ = std::move(reason); }
  [[nodiscard]] const std::string& why_eager() const { return why_eager_; }

 private:
  struct Shape {
    Batch inputs;  // What the graph reads.
    GraphRecorder::Graph graph;
  };

  c10::Device device_;
  std::unique_ptr<GraphRecorder> recorder_;
  std::vector<Shape> shapes_;
  std::string why_eager_;
};

// Copies each tensor into its twin, which is contiguous, mostly with one launch.
void copy_batch(const Batch& from, const Batch& to);

}  // namespace hfta::fused::cuda
