#pragma once

#include <c10/core/Device.h>
#include <c10/core/Event.h>

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <thread>

#include "fused/core/allocator.h"
#include "storage/records.h"

namespace hfta::tuner {

// Seconds, for differences. On a CPU it is this thread's processor time, since the wall's would count other threads'
// turns on its core. On a GPU it is the wall's.
[[nodiscard]] double training_clock(c10::Device device);

// Adds up stretches of a device's work. On a GPU it times them with events, so that it need not wait.
class Stopwatch {
 public:
  explicit Stopwatch(c10::Device device) : device_(device) {}

  // Either does nothing if it was called last.
  void start();
  void stop();
  // Of the stretches that were stopped. Waits until the device has done them.
  [[nodiscard]] double seconds();

 private:
  void mark();
  void add_first_stretch();

  c10::Device device_;
  bool is_running_ = false;
  double seconds_ = 0;
  double started_ = 0;
  std::deque<c10::Event> marks_;  // Starts and stops in turn, that are not yet in `seconds_`.
};

// Measures one array. Make it just before the array, in the thread that trains it. The memory and the
// utilisation of a GPU that it shares are not its own, and are left out.
class Gauge {
 public:
  Gauge(c10::Device device, int64_t width, bool shares_gpu = false);

  // Call before each step. The first steps with each number of rows warm up, and do not count.
  void begin_step(int64_t rows);
  // Call before any other work.
  void pause() { stopwatch_.stop(); }

  // Ends the measurement.
  [[nodiscard]] storage::Usage finish();

 private:
  c10::Device device_;
  int64_t width_;
  Stopwatch stopwatch_;
  std::map<int64_t, int64_t> steps_by_rows_;
  int64_t timed_steps_ = 0;

  // On a CPU.
  fused::HostTensorCount host_tensors_;
  double wall_start_;
  double thread_start_;

  // On a GPU.
  std::optional<int64_t> reserved_before_;
  double utilisation_sum_ = 0;
  int64_t samples_ = 0;
  std::jthread sampler_;  // It writes the two above.
};

}  // namespace hfta::tuner
