#include "fused/plan/capture_cache.h"

#include <algorithm>
#include <atomic>
#include <thread>

#include "fused/core/device.h"
#include "fused/core/errors.h"
#include "fused/plan/self_check.h"

namespace hfta::fused {

std::shared_ptr<const Capture> CaptureCache::capture_of(const Recipe& recipe) {
  const Key for_all_seeds{recipe.key, recipe.precision, std::nullopt};
  const Key for_this_seed{recipe.key, recipe.precision, recipe.seed};
  {
    const std::scoped_lock lock(captures_mutex_);
    for (const Key& key : {for_all_seeds, for_this_seed}) {
      if (const auto found = captures_.find(key); found != captures_.end()) return found->second;
    }
  }
  Capture made = capture(recipe, examples_, device_);
  if (made.structure) made.structure = intern(made.structure);
  const Key& key = made.may_depend_on_seed ? for_this_seed : for_all_seeds;

  const std::scoped_lock lock(captures_mutex_);
  return captures_.try_emplace(key, std::make_shared<const Capture>(std::move(made))).first->second;
}

std::shared_ptr<const Structure> CaptureCache::intern(const std::shared_ptr<const Structure>& structure) {
  std::string text = structure->text();
  const std::scoped_lock lock(captures_mutex_);
  return structures_.try_emplace(std::move(text), structure).first->second;
}

std::string CaptureCache::refusal(const Recipe& recipe, const std::shared_ptr<const Capture>& capture,
                                  const Backend& backend) {
  if (!capture->structure) return capture->refusal;
  if (recipe.precision != Precision::kFp32) {  // Coarse rounding would hide what the check looks for.
    Recipe exact = recipe;
    exact.precision = Precision::kFp32;
    return refusal(exact, capture_of(exact), backend);
  }
  const std::scoped_lock lock(checks_mutex_);
  const std::tuple key(capture->structure.get(), capture->unpadded.get(), &backend);
  if (!checks_.contains(key)) {
    std::string family = capture->structure->text_without_sizes();
    checks_.emplace(key, self_check(recipe, capture, backend, examples_, device_, passed_families_.contains(family)));
    if (checks_.at(key).empty()) passed_families_.insert(std::move(family));
  }
  return checks_.at(key);
}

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
