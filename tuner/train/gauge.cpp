#include "tuner/train/gauge.h"

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <ctime>
#include <mutex>
#include <utility>

#include "fused/core/device.h"
#include "fused/registry.h"

namespace hfta::tuner {
namespace {

// On a GPU, one runs call by call and the next is captured as a graph.
constexpr int64_t kWarmUpSteps = 2;
constexpr std::chrono::milliseconds kBetweenSamples(250);

double seconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

// Returns false if it is cut short.
bool wait_for_next_sample(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  return !std::condition_variable_any().wait_for(lock, stop, kBetweenSamples, [&] { return stop.stop_requested(); });
}

}  // namespace

double training_clock(c10::Device device) {
  return seconds_on(device.is_cpu() ? CLOCK_THREAD_CPUTIME_ID : CLOCK_MONOTONIC);
}

void Stopwatch::start() {
  if (std::exchange(is_running_, true)) return;
  started_ = training_clock(device_);
  if (device_.is_cpu()) return;
  while (!marks_.empty() && marks_[1].query()) add_first_stretch();
  mark();
}

void Stopwatch::stop() {
  if (!std::exchange(is_running_, false)) return;
  if (!device_.is_cpu()) return mark();
  seconds_ += training_clock(device_) - started_;
}

double Stopwatch::seconds() {
  while (marks_.size() >= 2) add_first_stretch();
  return seconds_;
}

void Stopwatch::mark() {
  const c10::Stream stream = fused::current_stream(device_);
  marks_.emplace_back(device_.type(), c10::EventFlag::BACKEND_DEFAULT).record(stream);  // The kind that keeps its time.
}

void Stopwatch::add_first_stretch() {
  marks_[1].synchronize();
  seconds_ += marks_[0].elapsedTime(marks_[1]) / 1000;
  marks_.pop_front();
  marks_.pop_front();
}

Gauge::Gauge(c10::Device device, int64_t width, bool shares_gpu)
    : device_(device),
      width_(width),
      stopwatch_(device),
      wall_start_(seconds_on(CLOCK_MONOTONIC)),
      thread_start_(seconds_on(CLOCK_THREAD_CPUTIME_ID)) {
  if (device.is_cpu() || shares_gpu) return;
  fused::driver_for(device).reset_peak(device);
  reserved_before_ = fused::driver_for(device).reserved_bytes(device).now;
  sampler_ =
      std::jthread([this, utilisation = fused::driver_for(device).utilisation(device)](const std::stop_token& stop) {
        while (wait_for_next_sample(stop)) {
          const std::optional<double> share = utilisation();
          if (!share) return;
          utilisation_sum_ += *share;
          ++samples_;
        }
      });
}

void Gauge::begin_step(int64_t rows) {
  if (++steps_by_rows_[rows] <= kWarmUpSteps) return stopwatch_.stop();
  stopwatch_.start();
  ++timed_steps_;
}

storage::Usage Gauge::finish() {
  pause();
  storage::Usage usage;
  if (const double seconds = stopwatch_.seconds(); seconds > 0) {
    usage.throughput = static_cast<double>(width_ * timed_steps_) / seconds;
  }
  if (device_.is_cpu()) {
    usage.peak_bytes = host_tensors_.peak_bytes();
    const double busy = seconds_on(CLOCK_THREAD_CPUTIME_ID) - thread_start_;
    usage.utilisation = std::min(1.0, busy / (seconds_on(CLOCK_MONOTONIC) - wall_start_));
    return usage;
  }
  sampler_ = {};  // Stops and joins it.
  if (reserved_before_) usage.peak_bytes = fused::driver_for(device_).reserved_bytes(device_).peak - *reserved_before_;
  if (samples_ > 0) usage.utilisation = utilisation_sum_ / static_cast<double>(samples_);
  return usage;
}

}  // namespace hfta::tuner
