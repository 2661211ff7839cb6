#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "fused/backend/schedule.h"
#include "fused/exec/executor.h"
#include "fused/exec/segments.h"

namespace hfta::fused {

// One pass, compiled for some trials. It has one segment, or several for a partial array. The context and any store
// must outlive it.
class Program {
 public:
  // For an array's phase, or kEvaluation. `run` runs it.
  Program(std::vector<Segment> segments, const Backend& backend, Context& context, Store& store, int64_t phase);
  // For a caller that keeps the weights and runs autograd itself. `call` runs it.
  Program(Segment whole, const Backend& backend, Context& context, c10::Device device, bool uses_kernels);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;

  // As Executor::run.
  std::vector<at::Tensor> run(const Batch& batch, const PassKeys& keys, Optimizer* optimizer);

  // A forward pass, in the present grad mode. Buffers change in place. If it uses kernels, its outputs are valid, and
  // can be differentiated once, until the next call or `release`.
  std::vector<at::Tensor> call(const Batch& batch, std::span<const at::Tensor> weights, const PassKeys& keys);
  // Lets go of the last pass's tensors.
  void release();

  // The store's views of the buffers that `run` changes.
  [[nodiscard]] std::vector<at::Tensor> updated_buffers() const;

  // Why it needs the host at every step, or an empty string.
  [[nodiscard]] const std::string& why_not_replayable() const { return why_not_replayable_; }

 private:
  struct Stage : Segment {
    std::vector<Kernel> kernels;
    Frame frame;
    PassKeys keys;
    std::map<size_t, std::vector<at::Tensor>> by_section;  // Outputs that were split in this pass.

    [[nodiscard]] at::Tensor output(size_t place) const { return graph->for_each_trial(frame, graph->outputs[place]); }
    [[nodiscard]] int64_t end_slot() const { return first_slot + graph->width(); }
  };

  [[nodiscard]] at::Tensor part_of(Store::Plane plane, size_t weight, const Stage& stage) const;
  [[nodiscard]] Binding bind_weights(Stage& stage);
  void compile(Stage& stage, const std::vector<Choice>& choices, const Binding& binding);
  void forward(const Batch& batch, const PassKeys& keys);
  [[nodiscard]] at::Tensor gather(std::span<const Segment::Source> sources);
  [[nodiscard]] std::vector<at::Tensor> outputs() const;

  Context& context_;
  c10::Device device_;
  Store* store_ = nullptr;
  int64_t phase_ = kEvaluation;
  bool takes_gradients_ = false;
  std::vector<Stage> stages_;
  std::vector<Leaf> leaves_;
  at::Tensor loss_scales_;
  Context::Step whole_step_;  // Follows the kernels, if the back end has all that has a gradient.
  std::string why_not_replayable_;
};

}  // namespace hfta::fused
