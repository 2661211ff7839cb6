#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "fused/backend/backend.h"
#include "fused/capture/capture.h"

namespace hfta::fused {

// Remembers captures and self-checks. Equal structures become one object, so pointers compare them. Thread-safe.
class CaptureCache {
 public:
  CaptureCache(Examples examples, c10::Device device) : examples_(std::move(examples)), device_(device) {}

  [[nodiscard]] std::shared_ptr<const Capture> capture_of(const Recipe& recipe);

  // Why the recipe, whose capture this is, must not be fused on a backend; or an empty string.
  [[nodiscard]] std::string refusal(const Recipe& recipe, const std::shared_ptr<const Capture>& capture,
                                    const Backend& backend);

  // The one object for all structures that equal this.
  [[nodiscard]] std::shared_ptr<const Structure> intern(const std::shared_ptr<const Structure>& structure);

 private:
  using Key =
      std::tuple<std::string, Precision, std::optional<uint64_t>>;  // With the seed, if the capture may depend on it.

  Examples examples_;
  c10::Device device_;
  std::mutex captures_mutex_;
  std::map<Key, std::shared_ptr<const Capture>> captures_;
  std::unordered_map<std::string, std::shared_ptr<const Structure>> structures_;
  std::mutex checks_mutex_;
  std::map<std::tuple<const Structure*, const Structure*, const Backend*>, std::string> checks_;
  std::unordered_set<std::string> passed_families_;  // As Structure::text_without_sizes.
};

// Stands for a capture that ran out of memory.
extern const std::shared_ptr<const Capture> kNoRoom;

// One per recipe, made on up to `threads` threads.
[[nodiscard]] Captures capture_all(std::span<const Recipe> recipes, CaptureCache& cache, int64_t threads);

// Does the work, but gives it up if memory runs out.
void try_within_memory(const std::function<void()>& work);

}  // namespace hfta::fused
