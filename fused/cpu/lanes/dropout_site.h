#pragma once

#include <algorithm>

#include "fused/core/random.h"
#include "fused/cpu/kernels/dropout.h"
#include "fused/cpu/lanes/operators.h"

namespace hfta::fused::lanes {

// A dropout node, as its kernels take it.
struct DropoutSite {
  DropoutSite(const FusedGraph& graph, const Node& node)
      : dropout{.rate = per_lane<double>(graph, node.arguments[op::Dropout::kRate])}, site(node.random_site) {}

  // Sets the keys, which the backward pass then finds.
  const cpu::Dropout& keyed_by(const Frame& frame) {
    std::ranges::transform(frame.keys->on_host, dropout.key.begin(),
                           [&](uint64_t pass) { return site_key(pass, site); });
    return dropout;
  }

  cpu::Dropout dropout;
  int64_t site;
};

}  // namespace hfta::fused::lanes
