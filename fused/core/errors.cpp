#include "fused/core/errors.h"
#include <algorithm>
#include <array>
#include <new>

namespace hfta::fused {

bool is_out_of_memory(const std::exception& error) {
  if (dynamic_cast<const std::bad_alloc*>(&error) != nullptr) return true;
  if (dynamic_cast<const c10::OutOfMemoryError*>(&error) != nullptr) return true;
  // LibTorch's own CPU allocator, CUDA's runtime, cuBLAS and cuDNN have only their words for it. LibTorch passes over
  // the algorithms of cuDNN that have no room, and says only that it found none.
  constexpr std::array kWords = {"can't allocate memory",
                                 "out of memory",
                                 "_ALLOC_FAILED",
                                 "_ALLOCATION_FAILED",
                                 "unable to find an engine",
                                 "Unable to find a valid cuDNN algorithm"};
  const std::string text = message_of(error);
  return std::ranges::any_of(kWords, [&](const char* words) { return text.find(words) != std::string::npos; });
}

void rethrow_if_out_of_memory(const std::exception& error) {
  if (is_out_of_memory(error)) throw;
}

}  // namespace hfta::fused
