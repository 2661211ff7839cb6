#include "fused/cuda/replay.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "fused/core/errors.h"
#include "fused/core/out_of_memory.h"
#include "fused/cuda/kernels/copy.h"
#include "fused/cuda/launch.h"
#include "fused/cuda/streams.h"

namespace hfta::fused::cuda {

void copy_batch(const Batch& from, const Batch& to) {
  CopyWords copy;
  int64_t most = 0;
  for (size_t i = 0; i < from.size(); ++i) {
    if (i >= CopyWords::kMost || from[i].itemsize() % 4 != 0 || !from[i].is_contiguous() ||
        to[i].device() != to[0].device()) {
      to[i].copy_(from[i]);
      continue;
    }
    copy.stretches[i] = {static_cast<const uint32_t*>(from[i].const_data_ptr()),
                         static_cast<uint32_t*>(to[i].data_ptr()), static_cast<int64_t>(from[i].nbytes() / 4)};
    most = std::max(most, copy.stretches[i].words);
  }
  for_each(to[0].device(), most, copy);
}

void Replay::run(const Batch& batch, const Step& step) {
  if (!why_eager_.empty()) return step(batch);
  const auto shape = std::ranges::find_if(shapes_, [&](const Shape& known) {
    return std::ranges::equal(known.inputs, batch, [](const at::Tensor& a, const at::Tensor& b) {
      return a.sizes() == b.sizes() && a.dtype() == b.dtype() && a.device() == b.device();
    });
  });

  if (shape == shapes_.end()) {
    Batch inputs;
    for (const at::Tensor& tensor : batch) inputs.push_back(tensor.clone(at::MemoryFormat::Contiguous));
    // On the stream of the recording, for which libraries then make their workspaces.
    const auto wait = c10::make_scope_exit([&] { join(device_, kReplayStream); });
    fork(device_, kReplayStream, [&] { step(inputs); });
    shapes_.push_back({std::move(inputs)});
    return;
  }

  if (!shape->graph) {
    try {
      fork(device_, kReplayStream, [&] { shape->graph = recorder_->record([&] { step(shape->inputs); }); });
    } catch (const std::exception& error) {
      rethrow_if_out_of_memory(error);
      give_up("a CUDA graph cannot hold its step (" + first_line_of(error) + ")");
      return step(batch);
    }
  }
  copy_batch(batch, shape->inputs);
  shape->graph();
}

}  // namespace hfta::fused::cuda
