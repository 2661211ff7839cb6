#include "fused/cuda/runtime/runtime.h"

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <dlfcn.h>

#include "fused/core/device.h"

namespace hfta::fused::cuda {
namespace {

Runtime* find_runtime() {
#if HFTA_CUDA
  return &nvidia_runtime();
#else
  static const auto simulated = reinterpret_cast<Runtime* (*)()>(dlsym(RTLD_DEFAULT, "hfta_simulated_runtime"));
  return simulated ? simulated() : nullptr;
#endif
}

void make_wait(c10::Stream waiting, c10::Stream other) {
  c10::Event reached(other.device_type());
  reached.record(other);
  reached.block(waiting);
}

}  // namespace

bool is_built() { return find_runtime() != nullptr; }

Runtime& runtime() {
  Runtime* const found = find_runtime();
  TORCH_CHECK(found, "this build of hfta-tune has no CUDA");
  return *found;
}

void fork(c10::Device device, int stream, const std::function<void()>& work) {
  if (device.is_cpu()) return work();
  const c10::Stream own = runtime().own_stream(device, stream);
  make_wait(own, current_stream(device));
  const c10::StreamGuard guard(own);
  work();
}

void join(c10::Device device, int stream) noexcept {
  try {
    if (!device.is_cpu()) make_wait(current_stream(device), runtime().own_stream(device, stream));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a broken GPU or recording fails its next call too.
  }
}

}  // namespace hfta::fused::cuda
