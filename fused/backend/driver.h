#pragma once

#include <c10/core/Device.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "fused/core/task.h"

namespace hfta::fused {

// Repeats a step of training or evaluation on an accelerator without making its calls again. Use it under a DeviceLock.
class Replay {
 public:
  // It must keep all that it changes in the device's memory, and make the same calls for every batch of one shape.
  using Step = std::function<void(const Batch&)>;

  virtual ~Replay() = default;
  virtual void run(const Batch& batch, const Step& step) = 0;

  std::string why_eager;  // Once it is set, every step runs call by call. A recording that fails sets it.
};

// What we ask of an accelerator beyond its operators, whichever back end runs on it. This base is for a device of which
// we know only what LibTorch tells of all. It keeps no state.
class Driver {
 public:
  struct Reserved {
    int64_t now = 0;
    int64_t peak = 0;  // Since `reset_peak`.
  };

  virtual ~Driver() = default;

  // What LibTorch's allocator holds or could still get.
  [[nodiscard]] virtual std::optional<int64_t> usable_bytes(c10::Device /*device*/) const { return std::nullopt; }
  // From now on, the allocator throws c10::OutOfMemoryError rather than hold more.
  virtual void limit_memory(c10::Device /*device*/, int64_t /*bytes*/) const {}
  // What the allocator holds, with its cache. Zeros if that is unknown.
  [[nodiscard]] virtual Reserved reserved_bytes(c10::Device /*device*/) const { return {}; }
  // Gives the cache back too. It waits for the device, so no other thread may be recording a step.
  virtual void reset_peak(c10::Device /*device*/) const {}

  // A function for any thread. It gives the share of the last moments in which the device was busy.
  using Utilisation = std::function<std::optional<double>()>;
  [[nodiscard]] virtual Utilisation utilisation(c10::Device /*device*/) const {
    return [] { return std::nullopt; };
  }

  // Null if the device has none.
  [[nodiscard]] virtual std::unique_ptr<Replay> make_replay(c10::Device /*device*/) const { return nullptr; }
};

}  // namespace hfta::fused
