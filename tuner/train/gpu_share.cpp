#include "tuner/train/gpu_share.h"

#include <c10/core/impl/VirtualGuardImpl.h>
#include <c10/util/ScopeExit.h>

#include "fused/core/device.h"

namespace hfta::tuner {

GpuShare::GpuShare(c10::Device device, bool is_shared, JobSignals& signals) : signals_(signals) {
  if (!is_shared) return;
  lock_ = std::unique_lock(signals.gpu_mutex);
  fused::current_stream(device).synchronize();  // The data came on the default stream.
  // A thread keeps its stream, and with it the memory that LibTorch has cached for that.
  thread_local std::optional<c10::Stream> own;
  if (!own || own->device() != device) own = c10::impl::VirtualGuardImpl(device.type()).getStreamFromGlobalPool(device);
  stream_.reset_stream(*own);
}

void GpuShare::pace() {
  constexpr int64_t kStepsAhead = 4;  // Half of what an array allows itself.
  if (!lock_ || ++steps_ % kStepsAhead != 0) return;
  if (earlier_) let_others_go_until(*earlier_);
  earlier_ = mark();
}

void GpuShare::catch_up() {
  if (lock_) let_others_go_until(mark());
}

void GpuShare::finish() noexcept {
  try {
    if (lock_) stream_.current_stream()->synchronize();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a broken GPU fails its next call too.
  }
}

c10::Event GpuShare::mark() const {
  const c10::Stream stream = *stream_.current_stream();
  c10::Event event(stream.device_type());
  event.record(stream);
  return event;
}

void GpuShare::let_others_go_until(const c10::Event& event) {
  if (signals_.jobs_at_once <= 1) return;
  lock_.unlock();
  const auto relock = c10::make_scope_exit([&] { lock_.lock(); });
  event.synchronize();
}

}  // namespace hfta::tuner
