#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

namespace hfta::tuner {

// What a worker and its pool tell each other, in memory that they share. So it waits for no file server, and the pool
// can read it after the worker's death. It starts as zeros.
struct Heartbeat {
  enum class Phase : int32_t {
    kStarting,
    kIdle,      // It has no job, or waits for its reports to be read.
    kBuilding,  // It has a job, and has taken no step in it.
    kTraining,
    kBroken,  // It is exiting for a fault that its job did not cause.
  };

  std::atomic<Phase> phase;
  std::atomic<int64_t> beats;  // Rises while it is not stuck.
  std::atomic<bool> has_finished_a_job;
  std::atomic<bool> must_stop;
  std::array<char, 4000> error;  // Why it exited, if it could say. Ends with a zero.

  void set_error(std::string_view text) { error[text.copy(error.data(), error.size() - 1)] = '\0'; }
};

// Maps the heartbeat in this file. An empty file gets a new one. Throws std::system_error.
[[nodiscard]] std::shared_ptr<Heartbeat> map_heartbeat(int descriptor);

}  // namespace hfta::tuner
