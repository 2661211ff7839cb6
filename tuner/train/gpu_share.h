#pragma once

#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>

#include <cstdint>
#include <mutex>
#include <optional>

#include "tuner/train/job.h"

namespace hfta::tuner {

// One job's share of a GPU on which several narrow arrays train at once, each on a stream of its own.
// Only one of their threads calls the GPU at a time, so a thread that records a CUDA graph or frees memory disturbs no
// other. It lets the others go on whenever it would wait for its own stream.
// For a job that has the device to itself, all of this does nothing.
class GpuShare {
 public:
  // Takes the lock, and makes this thread's stream the current one.
  GpuShare(c10::Device device, bool is_shared, JobSignals& signals);

  // Call it after each step. It keeps the host a few steps ahead, so that the array itself never has to wait.
  void pace();
  // Call it before the host needs the array's results.
  void catch_up();
  // Waits for the stream, and keeps the lock. Memory that another stream allocated, or that one will read, needs it
  // before it is freed or handed over. It reports no error, since the next call to the GPU will.
  void finish() noexcept;

 private:
  [[nodiscard]] c10::Event mark() const;
  void let_others_go_until(const c10::Event& event);

  const JobSignals& signals_;
  std::unique_lock<std::mutex> lock_;
  c10::OptionalStreamGuard stream_;
  int64_t steps_ = 0;
  std::optional<c10::Event> earlier_;
};

}  // namespace hfta::tuner
