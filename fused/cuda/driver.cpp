#include "fused/cuda/backend.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "fused/core/errors.h"
#include "fused/cuda/runtime/runtime.h"

namespace hfta::fused::cuda {
namespace {

// Has one CUDA graph per batch shape. The first step of a shape runs call by call. It is a real step, so the warm-up
// leaves no state to restore. The second is recorded, and replayed from then on.
class GraphReplay : public Replay {
 public:
  explicit GraphReplay(c10::Device device) : device_(device), recorder_(runtime().make_recorder(device)) {}

  void run(const Batch& batch, const Step& step) override;

 private:
  struct Shape {
    Batch inputs;  // What the graph reads.
    GraphRecorder::Graph graph;
  };

  c10::Device device_;
  std::unique_ptr<GraphRecorder> recorder_;
  std::vector<Shape> shapes_;
};

void GraphReplay::run(const Batch& batch, const Step& step) {
  if (!why_eager.empty()) return step(batch);
  const auto shape = std::ranges::find_if(shapes_, [&](const Shape& known) {
    return std::ranges::equal(known.inputs, batch, [](const at::Tensor& a, const at::Tensor& b) {
      return a.sizes() == b.sizes() && a.dtype() == b.dtype() && a.device() == b.device();
    });
  });

  if (shape == shapes_.end()) {
    Batch inputs;
    for (const at::Tensor& tensor : batch) inputs.push_back(tensor.clone(at::MemoryFormat::Contiguous));
    // On the stream of the recording, for which libraries then make their workspaces.
    const auto wait = c10::make_scope_exit([&] { join(device_, kReplayStream); });
    fork(device_, kReplayStream, [&] { step(inputs); });
    shapes_.push_back({std::move(inputs)});
    return;
  }

  if (!shape->graph) {
    try {
      fork(device_, kReplayStream, [&] { shape->graph = recorder_->record([&] { step(shape->inputs); }); });
    } catch (const std::exception& error) {
      rethrow_if_out_of_memory(error);
      why_eager = "a CUDA graph cannot hold its step (" + first_line_of(error) + ")";
      return step(batch);
    }
  }
  for (size_t i = 0; i < batch.size(); ++i) shape->inputs[i].copy_(batch[i]);
  shape->graph();
}

class CudaDriver : public Driver {
 public:
  [[nodiscard]] std::optional<int64_t> usable_bytes(c10::Device device) const override {
    return runtime().usable_bytes(device);
  }
  void limit_memory(c10::Device device, int64_t bytes) const override { runtime().limit_memory(device, bytes); }
  [[nodiscard]] Reserved reserved_bytes(c10::Device device) const override { return runtime().reserved_bytes(device); }
  void reset_peak(c10::Device device) const override { runtime().reset_peak(device); }

  [[nodiscard]] Utilisation utilisation(c10::Device device) const override {
    return std::bind_front(cuda::utilisation, runtime().pci_bus_id(device));
  }
  [[nodiscard]] std::unique_ptr<Replay> make_replay(c10::Device device) const override {
    return std::make_unique<GraphReplay>(device);
  }
};

}  // namespace

const Driver* find_driver() {
  static const CudaDriver driver;
  return is_built() ? &driver : nullptr;
}

}  // namespace hfta::fused::cuda
