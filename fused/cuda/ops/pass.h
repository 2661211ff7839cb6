#pragma once

#include <functional>
#include <map>
#include <vector>

#include "fused/graph/fused_graph.h"

namespace hfta::fused::cuda {

using Tensors = std::vector<at::Tensor>;

// What the CUDA rules share during one pass through a graph. Work that nothing in the pass waits for, such as a
// weight's gradient, runs on other streams, beside the rest.
class Pass {
 public:
  // Where the gradient of a weight belongs, for each that only one node uses. It must outlive the pass.
  using Homes = std::map<ValueId, at::Tensor>;

  // `loss_scales` is the gradient that the backward pass will start from, and is undefined if there will be none.
  Pass(c10::Device device, const Homes& homes, at::Tensor loss_scales)
      : device_(device), homes_(homes), loss_scales_(std::move(loss_scales)) {}
  Pass(const Pass&) = delete;
  Pass& operator=(const Pass&) = delete;
  ~Pass() { join(); }

  [[nodiscard]] const at::Tensor& loss_scales() const { return loss_scales_; }

  // `work` must hold every tensor that it uses, by value, and is kept until it is joined.
  void beside(std::function<void()> work);

  // Puts all such work in order on the current stream. Call it before writing to anything that the work may read.
  void join() noexcept;

  // Has `fill` write the gradients of these values, each [width, sizes...] and contiguous within a trial. That of
  // kNoValue is undefined. If they have homes, it writes them there, `beside` the rest.
  [[nodiscard]] Tensors gradients(const FusedGraph& graph, const std::vector<ValueId>& ids,
                                  const std::function<void(const Tensors&)>& fill);

 private:
  c10::Device device_;
  const Homes& homes_;
  at::Tensor loss_scales_;
  std::vector<std::function<void()>> begun_;
};

}  // namespace hfta::fused::cuda
