#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <string_view>

namespace hfta::tuner {

// What a worker and its crew tell each other, in memory that they share. So it waits for no file server, and the crew
// can read it after the worker's death. It starts as zeros.
struct Vitals {
  enum class Phase : int32_t {
    kStarting,
    kIdle,      // It has no job, or waits for its reports to be read.
    kBuilding,  // It has a job, and has taken no step in it.
    kTraining,
    kUnable,  // It is leaving for a fault that is not its job's.
  };

  std::atomic<Phase> phase;
  std::atomic<int64_t> beats;  // Rises while it gets on.
  std::atomic<bool> has_finished_a_job;
  std::atomic<bool> must_stop;
  std::array<char, 4000> complaint;  // Why it left, if it could say. Ends with a zero.

  void complain(std::string_view text) { complaint[text.copy(complaint.data(), complaint.size() - 1)] = '\0'; }
};

// Those in this file, which is empty or holds some. Throws std::system_error.
[[nodiscard]] std::shared_ptr<Vitals> map_vitals(int descriptor);

}  // namespace hfta::tuner
