#pragma once

#include <chrono>
#include <vector>

#include "tuner/train/job.h"

namespace hfta::tuner {

// What trains the coordinator's jobs: its own threads (thread_pool.h), or other processes (tuner/cluster/dispatcher.h).
// Call it from one thread.
class Executor {
 public:
  Executor() = default;
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  // Abandons the jobs that are left.
  virtual ~Executor() = default;

  // The job's runs are as they are stored. An array has one job at a time.
  virtual void submit(Job job) = 0;

  // Whether a job's last report is still to be taken.
  [[nodiscard]] virtual bool busy() const = 0;

  // The reports since the last call, each job's in order and each once. Waits up to `timeout` if there are none.
  // Throws std::runtime_error if no job can train.
  [[nodiscard]] virtual std::vector<Report> take_reports(std::chrono::milliseconds timeout) = 0;

  // Whether the caller should now save the reports that it took. It calls `note_saved` whenever it has saved them all.
  [[nodiscard]] virtual bool waits_for_saving() = 0;
  virtual void note_saved() = 0;

  [[nodiscard]] virtual JobSignals& signals() = 0;
};

}  // namespace hfta::tuner
