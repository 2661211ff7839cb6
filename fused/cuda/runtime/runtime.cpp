#include "fused/cuda/runtime/runtime.h"

#include <dlfcn.h>

#include "fused/cuda/runtime/nvidia_runtime.h"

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

}  // namespace

bool is_built() { return find_runtime() != nullptr; }

Runtime& runtime() {
  Runtime* const found = find_runtime();
  TORCH_CHECK(found, "this build of hfta-tune has no CUDA");
  return *found;
}

}  // namespace hfta::fused::cuda
