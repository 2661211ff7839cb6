#include "fused/plan/captures.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "fused/core/device.h"
#include "fused/core/out_of_memory.h"

namespace hfta::fused {

const std::shared_ptr<const Capture> kNoRoom =
    std::make_shared<const Capture>(Capture{.refusal = "there is no room in memory to capture it"});

Captures capture_all(std::span<const Recipe> recipes, CaptureCache& cache, int64_t threads) {
  Captures captures(recipes.size(), kNoRoom);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    for (size_t index = next++; index < recipes.size(); index = next++) {
      if (captures[index] == kNoRoom) try_within_memory([&] { captures[index] = cache.capture_of(recipes[index]); });
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (int64_t thread = 1; thread < std::min<int64_t>(threads, std::ssize(recipes)); ++thread) {
      helpers.emplace_back([&] {
        use_one_core();
        work();
      });
    }
    work();
  }
  next = 0;  // What had no room beside other captures may have it alone.
  if (threads > 1) work();
  return captures;
}

void try_within_memory(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception& error) {
    if (!is_out_of_memory(error)) throw;
  }
}

}  // namespace hfta::fused
