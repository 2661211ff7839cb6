#pragma once

#include <c10/core/Event.h>

#include <optional>

namespace hfta::fused {

// Keeps the host a few steps ahead of the GPU at most. CUDA would queue a thousand, and Ctrl-C would wait for them all.
class Pacer {
 public:
  // Call it after each step.
  void note_step(c10::Device device);

 private:
  int64_t steps_ = 0;
  std::optional<c10::Event> earlier_;
};

}  // namespace hfta::fused
