#include "fused/cuda/ops/pass.h"

#include <ATen/ops/empty.h>

#include "fused/core/shapes.h"
#include "fused/cuda/streams.h"

namespace hfta::fused::cuda {

void Pass::join() noexcept {
  for (int stream = 1; stream <= kBranchStreams && stream <= std::ssize(begun_); ++stream) cuda::join(device_, stream);
  begun_.clear();
}

void Pass::beside(std::function<void()> work) {
  const int stream = 1 + static_cast<int>(begun_.size() % kBranchStreams);
  fork(device_, stream, begun_.emplace_back(std::move(work)));
}

Tensors Pass::gradients(const FusedGraph& graph, const std::vector<ValueId>& ids,
                        const std::function<void(const Tensors&)>& fill) {
  Tensors tensors(ids.size());
  bool all_at_home = true;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (ids[i] == kNoValue) continue;
    if (const auto home = homes_.find(ids[i]); home != homes_.end()) {
      tensors[i] = home->second;
    } else {
      all_at_home = false;
      tensors[i] = at::empty(with_trials(graph.width(), graph.values[ids[i]].sizes),
                             at::TensorOptions(device_).dtype(at::kFloat));
    }
  }
  if (all_at_home) {
    beside([fill, tensors] { fill(tensors); });
  } else {
    fill(tensors);
  }
  return tensors;
}

}  // namespace hfta::fused::cuda
