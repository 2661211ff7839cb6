#include "tuner/data/prefetcher.h"

#include <ATen/ops/empty.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <cstring>
#include <utility>

#include "tuner/data/core/staging.h"

namespace hfta::tuner {
namespace {

// The host would otherwise run far ahead of the GPU, and fill its memory with rows that wait.
constexpr size_t kMostRequestsAhead = 2;

at::Tensor staging_for_rows(const at::Tensor& all, int64_t count, c10::Device device) {
  std::vector<int64_t> sizes = all.sizes().vec();
  sizes[0] = count;
  return staging_tensor(sizes, all.scalar_type(), device);
}

void copy_rows(const at::Tensor& all, const std::vector<int64_t>& indices, const at::Tensor& chosen) {
  const size_t row_bytes = all.nbytes() / all.size(0);
  const auto* from = static_cast<const char*>(all.const_data_ptr());
  auto* to = static_cast<char*>(chosen.data_ptr());
  for (size_t row = 0; row < indices.size(); ++row) {
    std::memcpy(to + row * row_bytes, from + indices[row] * all.stride(0) * all.element_size(), row_bytes);
  }
}

}  // namespace

void Prefetcher::request(std::vector<int64_t> indices) {
  if (gathering_.valid()) gathering_.get();
  staged_ = {.features = staging_for_rows(rows_.features, std::ssize(indices), device_),
             .targets = staging_for_rows(rows_.targets, std::ssize(indices), device_)};
  if (!device_.is_cpu()) {
    target_ = {.features = at::empty(staged_.features.sizes(), rows_.features.options().device(device_)),
               .targets = at::empty(staged_.targets.sizes(), rows_.targets.options().device(device_))};
    reached_.emplace_back(device_.type()).record(c10::impl::VirtualGuardImpl(device_.type()).getStream(device_));
  }
  gathering_ = std::async(std::launch::async, [this, indices = std::move(indices)] {
    copy_rows(rows_.features, indices, staged_.features);
    copy_rows(rows_.targets, indices, staged_.targets);
  });
}

Rows Prefetcher::take() {
  gathering_.get();
  const Rows staged = std::exchange(staged_, {});
  return device_.is_cpu() ? staged : copy_to_gpu(staged);
}

// The target was allocated on the compute stream, so the copy must wait until that stream reaches the request: earlier
// work may still use the memory. `record_stream` would do too, but on a GPU that has failed, freeing such a tensor ends
// the process.
Rows Prefetcher::copy_to_gpu(const Rows& staged) {
  const c10::impl::VirtualGuardImpl streams(device_.type());
  if (!copy_stream_) copy_stream_ = streams.getStreamFromGlobalPool(device_);
  for (; reached_.size() > kMostRequestsAhead; reached_.pop_front()) reached_.front().synchronize();
  c10::Event copied(device_.type());
  {
    const c10::StreamGuard guard(*copy_stream_);
    reached_.back().block(*copy_stream_);
    target_.features.copy_(staged.features, /*non_blocking=*/fused::pins_for(device_));
    target_.targets.copy_(staged.targets, /*non_blocking=*/fused::pins_for(device_));
    copied.record(*copy_stream_);
  }
  copied.block(streams.getStream(device_));
  return std::exchange(target_, {});
}

}  // namespace hfta::tuner
