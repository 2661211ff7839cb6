#include "fused/exec/pacer.h"

#include "fused/core/device.h"

namespace hfta::fused {

void Pacer::note_step(c10::Device device) {
  constexpr int64_t kStepsAhead = 8;  // The GPU has from this many to twice as many to take.
  if (device.is_cpu() || ++steps_ % kStepsAhead != 0) return;
  if (earlier_) earlier_->synchronize();
  earlier_.emplace(device.type()).record(current_stream(device));
}

}  // namespace hfta::fused
