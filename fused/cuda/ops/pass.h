#pragma once

#include <functional>
#include <vector>

#include "fused/backend/backend.h"

namespace hfta::fused::cuda {

using Tensors = std::vector<at::Tensor>;

// Work that nothing in a pass waits for, such as a weight's gradient. It runs on other streams, beside the rest.
class SideStreams {
 public:
  explicit SideStreams(c10::Device device) : device_(device) {}

  [[nodiscard]] c10::Device device() const { return device_; }
  // `work` must hold every tensor that it uses, by value, and is kept until it is joined.
  void start(std::function<void()> work);
  // Puts all such work in order on the current stream. Call it before writing to anything that the work may read.
  void join() noexcept;

 private:
  c10::Device device_;
  std::vector<std::function<void()>> started_;
};

// What the kernels of some compiled nodes share.
struct Pass {
  const Backend& backend;
  SideStreams& side_streams;
  Binding binding;

  // Has `fill` write the gradients of these values, each [width, sizes...] and contiguous within a trial. That of
  // kNoValue is undefined. If the binding has a place for each, it writes them there, on a side stream.
  [[nodiscard]] Tensors gradients(const FusedGraph& graph, const std::vector<ValueId>& ids,
                                  const std::function<void(const Tensors&)>& fill) const;
};

}  // namespace hfta::fused::cuda
