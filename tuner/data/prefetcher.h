#pragma once

#include <c10/core/Event.h>
#include <c10/core/Stream.h>

#include <cstdint>
#include <deque>
#include <future>
#include <optional>
#include <vector>

#include "tuner/data/core/rows.h"

namespace hfta::tuner {

// Brings rows from the host to a device ahead of their use. Another thread gathers them into pinned memory, and they
// are copied on a stream of their own while the GPU still works on those before. Use it from one thread, which makes
// all the CUDA calls.
class Prefetcher {
 public:
  // The rows are on the host. Requests index their tensors directly, and Rows::prepare is not applied.
  Prefetcher(Rows rows, c10::Device device) : rows_(std::move(rows)), device_(device) {}

  // Starts to gather these rows, in place of any that were not taken.
  void request(std::vector<int64_t> indices);

  // The requested rows, in new tensors that the device's current stream may use at once. It waits for the device only
  // if that is several requests behind, and so has work left.
  [[nodiscard]] Rows take();

 private:
  [[nodiscard]] Rows copy_to_gpu(const Rows& staged);

  Rows rows_;
  c10::Device device_;
  std::optional<c10::Stream> copy_stream_;
  std::deque<c10::Event> reached_;  // For each recent request, when the GPU's work reaches it.
  Rows staged_, target_;
  std::future<void> gathering_;  // Last, so that its thread ends before the tensors go.
};

}  // namespace hfta::tuner
