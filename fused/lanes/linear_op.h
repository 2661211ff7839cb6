#pragma once

#include <memory>

#include "fused/lanes/lane_op.h"

namespace hfta::fused {

// The `linear` node before this one, if this is a ReLU that can be done as that layer's last step. Otherwise null.
[[nodiscard]] const Node* rectified_linear(const Node& node, const Workspace& workspace);

// For a `linear` node, or for a ReLU together with its `rectified_linear`, which then gets a null result itself.
[[nodiscard]] std::unique_ptr<LaneOp> make_linear_op(const Node& node, Workspace& workspace);

}  // namespace hfta::fused
