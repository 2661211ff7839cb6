#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "tuner/run/job.h"

namespace hfta::tuner {

// Threads that train jobs in the order of submission. Call it from one thread.
class Workers {
 public:
  // Uses up to `problem.threads()` threads. The problem must outlive it.
  explicit Workers(const Problem& problem) : problem_(problem) {}
  // Abandons the jobs that are left, each after its current step.
  ~Workers();

  void submit(Job job);

  // Whether a job's last report is still to be taken.
  [[nodiscard]] bool busy() const { return open_jobs_ > 0; }

  // The reports since the last call, each job's in order. Waits up to `patience` if there are none.
  [[nodiscard]] std::vector<Report> take_reports(std::chrono::milliseconds patience);

  [[nodiscard]] JobSignals& signals() { return signals_; }

 private:
  void work();
  void send(Report report);

  const Problem& problem_;
  JobSignals signals_;
  int64_t open_jobs_ = 0;
  std::vector<std::thread> threads_;

  std::mutex mutex_;
  std::condition_variable wake_workers_;
  std::condition_variable wake_coordinator_;
  std::deque<Job> jobs_;
  std::vector<Report> reports_;
  bool closing_ = false;
};

}  // namespace hfta::tuner
