#include "fused/cuda/ops/pass.h"

#include <ATen/ops/empty.h>

#include "fused/core/tensors.h"
#include "fused/cuda/runtime/runtime.h"

namespace hfta::fused::cuda {

void SideStreams::join() noexcept {
  for (int stream = 1; stream <= kBranchStreams && stream <= std::ssize(started_); ++stream)
    cuda::join(device_, stream);
  started_.clear();
}

void SideStreams::start(std::function<void()> work) {
  const int stream = 1 + static_cast<int>(started_.size() % kBranchStreams);
  fork(device_, stream, started_.emplace_back(std::move(work)));
}

Tensors Pass::gradients(const FusedGraph& graph, const std::vector<ValueId>& ids,
                        const std::function<void(const Tensors&)>& fill) const {
  Tensors tensors(ids.size());
  bool are_all_bound = true;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] == kNoValue) continue;
    if (const auto bound = binding.gradients.find(ids[i]); bound != binding.gradients.end()) {
      tensors[i] = bound->second;
    } else {
      are_all_bound = false;
      tensors[i] = at::empty(with_trials(graph.width(), graph.values[ids[i]].sizes),
                             at::TensorOptions(side_streams.device()).dtype(at::kFloat));
    }
  }
  if (are_all_bound) {
    side_streams.start([fill, tensors] { fill(tensors); });
  } else {
    fill(tensors);
  }
  return tensors;
}

}  // namespace hfta::fused::cuda
