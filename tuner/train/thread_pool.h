#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

#include "tuner/train/executor.h"
#include "tuner/train/options.h"

namespace hfta::tuner {

// Threads that train jobs in order, as many at once as their planned memory allows.
// A job that ran out of memory beside others reports kCrowdedOut, and fewer then run at once until all are done.
// Reports hold copies of weights. So that those do not fill the memory, training stops while too many are unsaved.
class ThreadPool final : public Executor {
 public:
  // Uses up to `problem.most_at_once()` threads. The problem must outlive it.
  explicit ThreadPool(Problem& problem) : problem_(problem), most_at_once_(problem.most_at_once()) {}
  // Abandons the jobs that are left, each after its current step.
  ~ThreadPool() override;

  void submit(Job job) override;
  [[nodiscard]] bool busy() const override { return open_jobs_ > 0; }
  [[nodiscard]] std::vector<Report> take_reports(std::chrono::milliseconds timeout) override;
  [[nodiscard]] bool waits_for_saving() override;
  void note_saved() override;
  [[nodiscard]] JobSignals& signals() override { return signals_; }

 private:
  struct Running {
    int64_t planned_bytes = 0;
    bool is_alone = false;
    bool ran_with_others = false;
  };

  void work();
  void send(Report report);
  // These need the lock.
  [[nodiscard]] bool needs_device(const Job& job) const;
  [[nodiscard]] bool may_start(const Job& job) const;
  [[nodiscard]] bool has_too_much_unsaved() const;
  void end_job(Report& report);
  void share_cores();

  Problem& problem_;
  int64_t cores_ = std::min(problem_.threads(), available_cores());
  JobSignals signals_;
  int64_t open_jobs_ = 0;
  std::vector<std::thread> threads_;

  std::mutex mutex_;
  std::condition_variable wake_threads_;
  std::condition_variable wake_coordinator_;
  std::deque<Job> jobs_;
  std::map<int64_t, Running> running_;  // By array.
  int64_t most_at_once_;
  std::vector<Report> reports_;
  int64_t untaken_bytes_ = 0;  // Of the snapshots in `reports_`.
  int64_t taken_bytes_ = 0;    // Of those that were taken and are not saved.
  bool closing_ = false;
};

}  // namespace hfta::tuner
