#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "fused/plan/capture_cache.h"

namespace hfta::fused {

// Stands for a capture that ran out of memory.
extern const std::shared_ptr<const Capture> kNoRoom;

// One per recipe, made on up to `threads` threads.
[[nodiscard]] Captures capture_all(std::span<const Recipe> recipes, CaptureCache& cache, int64_t threads);

// Does the work, but gives it up if memory runs out.
void try_within_memory(const std::function<void()>& work);

}  // namespace hfta::fused
