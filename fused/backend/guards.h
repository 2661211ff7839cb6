#pragma once

#include <string>
#include <vector>

#include "fused/graph/fused_graph.h"

namespace hfta::fused {

// On an accelerator, a step cannot stop to ask whether an operator's arguments are in their domains
// (capture/domains.h). So a guard replaces those that are not, and notes the error in the device's memory, which is
// read before any result.
class Guards {
 public:
  // The node's kernel, after a guard if it needs one. This object must outlive it.
  [[nodiscard]] Kernel around(Kernel kernel, const FusedGraph& graph, const Node& node, c10::Device device);

  // Throws std::runtime_error if a guard has noted an error, as the operator would have on a CPU. Waits for the device.
  void check() const;

 private:
  at::Tensor noted_;  // An index into `errors_`, or -1.
  std::vector<std::string> errors_;
};

}  // namespace hfta::fused
