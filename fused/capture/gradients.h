#pragma once

#include <memory>
#include <span>
#include <vector>

#include "fused/capture/tracker.h"

// Code that uses autograd itself.
namespace hfta::fused {

// Records the custom autograd functions of a pass. Their forward passes are plain calls without gradients, after which
// this puts an op::CustomBackward. Methods throw Unfusable.
class CustomFunctions {
 public:
  CustomFunctions(Graph& graph, Tracker& tracker);
  ~CustomFunctions();

  // Call before a tensor is read, in case a custom function has just given it.
  void notice(const at::Tensor& tensor);
  [[nodiscard]] bool has_any() const { return !functions_.empty(); }
  // Call after the pass, while calls are still recorded. It runs each function's backward pass.
  void record_backward_passes();
  // That the backward pass from `loss` runs no hook, and no custom function but these.
  void check(const at::Tensor& loss) const;

 private:
  struct Function;

  void record_backward_pass(const Function& function);

  Graph& graph_;
  Tracker& tracker_;
  std::vector<Function> functions_;
};

// Whether the backward pass from `loss` would run a custom function or a hook.
[[nodiscard]] bool has_own_backward_code(const at::Tensor& loss);

// Whether autograd's engine is running in this thread.
[[nodiscard]] bool is_in_backward_pass();

}  // namespace hfta::fused
