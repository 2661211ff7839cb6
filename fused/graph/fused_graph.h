#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "fused/core/random.h"
#include "fused/graph/graph.h"

namespace hfta::fused {

// The state of one pass through a fused graph.
struct Frame {
  std::vector<at::Tensor> values;  // By id. A per-trial value is [width, sizes...], and a shared one [sizes...].
  const PassKeys* keys = nullptr;
};

// Computes a node's results, for all trials, from the values before it.
using Kernel = std::function<void(Frame&)>;

// One graph with the literals of several trials. A value is *shared* if it is the same for all of them, as the batch
// is, and otherwise *per trial*.
class FusedGraph : public Graph {
 public:
  FusedGraph(const Graph& graph, std::span<const Literals* const> trials);

  [[nodiscard]] int64_t width() const { return width_; }
  [[nodiscard]] bool is_per_trial(ValueId id) const { return per_trial_[id]; }
  // Whether the node's results are shared.
  [[nodiscard]] bool is_shared(const Node& node) const;

  // Whether an argument is a number in which the trials differ, or whether any is.
  [[nodiscard]] bool varies(const Argument& argument) const;
  [[nodiscard]] bool varies(const Node& node) const;
  // Each slot's value of an argument that is a number, be it real or whole.
  [[nodiscard]] std::vector<double> numbers(const Argument& argument) const;

  [[nodiscard]] bool is_always(const Argument& argument, double number) const {
    return numbers(argument) == std::vector(width_, number);
  }

  // A frame that holds the constants.
  [[nodiscard]] Frame new_frame(c10::Device device) const;

  // A node's arguments for a boxed call, with the numbers of `slot`, and the tensors that `tensor_of` gives.
  [[nodiscard]] std::vector<c10::IValue> arguments(const Node& node, int64_t slot,
                                                   const std::function<at::Tensor(ValueId)>& tensor_of) const;

  // A value as [width, sizes...], without a copy.
  [[nodiscard]] at::Tensor for_each_trial(const Frame& frame, ValueId id) const;

 private:
  void remove_zero_dropout();

  int64_t width_;
  std::vector<std::vector<double>> numbers_;  // [index][slot]
  std::vector<at::Tensor> constant_values_;
  std::vector<bool> per_trial_;
};

// We learn what an operator that only picks and arranges elements does by running it on their indices.
// The numbers from `first` up, in this shape.
[[nodiscard]] at::Tensor numbered(at::IntArrayRef sizes, int64_t first = 0);
// The results of a Reshape or a Rearrange, given its inputs' indices.
[[nodiscard]] std::vector<at::Tensor> rearranged(const FusedGraph& graph, const Node& node,
                                                 const std::function<at::Tensor(ValueId)>& indices_of);

}  // namespace hfta::fused
