#pragma once

#include "tuner/sweep/sweep.h"
#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {

// The sweep as the tree of a sweep file that leaves nothing to a default, with the further keys `defaults` and
// `own_model`. Two sweeps that mean the same give the same tree.
[[nodiscard]] Node resolved_settings(const Sweep& sweep);

}  // namespace hfta::tuner
