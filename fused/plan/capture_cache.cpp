#include "fused/plan/capture_cache.h"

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
  const std::string text = made.structure ? made.structure->text() : "";
  const Key& key = made.may_depend_on_seed ? for_this_seed : for_all_seeds;

  const std::scoped_lock lock(captures_mutex_);
  if (made.structure) made.structure = structures_.try_emplace(text, made.structure).first->second;
  return captures_.try_emplace(key, std::make_shared<const Capture>(std::move(made))).first->second;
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
  const std::pair key(capture->structure.get(), &backend);
  if (!checks_.contains(key)) checks_.emplace(key, self_check(recipe, capture, backend, examples_, device_));
  return checks_.at(key);
}

}  // namespace hfta::fused
