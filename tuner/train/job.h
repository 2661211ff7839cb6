#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "storage/records.h"
#include "tuner/task/snapshot.h"
#include "tuner/train/problem.h"

// What passes between the coordinator and a worker.
namespace hfta::tuner {

// Whether a run has still to train before it leaves its array.
[[nodiscard]] inline bool has_work(const storage::Run& run, int64_t until_epoch) {
  return search::is_live(run.state) && run.epochs() < until_epoch;
}

struct JobSlot {
  storage::Member member;
  // As stored. One with no work left only holds its place, so that the array has the shape that it had before a resume.
  storage::Run run;
  int64_t max_epochs = 0;
  std::optional<Snapshot> unsaved;  // Takes the place of a checkpoint that is yet to be written. Not for workers.
};

// "Train these runs from their checkpoints, each to its epoch." Those with work left have taken as many steps.
struct Job {
  // kNormal joins the back of the queue, and the others its front. No other job runs beside an exclusive one.
  enum class Priority { kNormal, kHigh, kExclusive };

  int64_t array = 0;
  std::string backend = fused::kUnfused;
  std::vector<JobSlot> slots;
  std::vector<search::Params> params;  // By slot.
  storage::Objective objective;
  std::filesystem::path checkpoint_folder;
  int64_t planned_bytes = 0;
  Priority priority = Priority::kNormal;
  bool shares_gpu = false;  // The thread pool sets it: see gpu_share.h.

  // `prepare` makes these in the process that trains.
  Feed feed;
  std::vector<fused::Recipe> recipes;
  std::shared_ptr<fused::Fuser> fuser;
};

void prepare(Problem& problem, Job& job);

struct RunUpdate {
  storage::Member member;
  storage::Run run;
  std::optional<Snapshot> snapshot;  // At `run.steps`. A run that diverged or failed has none.
};

// After each report of a job, all its runs that have work left are at the same step.
struct Report {
  enum class Kind {
    kStarted,
    kProgress,
    kFinished,     // No run has work left. This and those below are a job's last report, sent once its array is gone.
    kStopped,      // As was asked, or because its worker was taken away.
    kFailed,       // A model threw `failure`.
    kOutOfMemory,  // The same, for an allocation.
    kCrowdedOut,   // The same, while other jobs ran or held memory.
    kCrashed,      // Its process died or hung, as `failure` says.
    kDeviceLost,   // Its GPU gave `failure`, and is of no more use to the process. A worker ends, and never sends it.
  };

  int64_t array = 0;
  Kind kind = Kind::kProgress;
  std::vector<RunUpdate> updates;
  std::string notice;  // For the user.
  std::string failure;
  std::string fatal;             // After a failure: why no array can train in this process any more, if none can.
  bool ran_with_others = false;  // Then a lost device may be another job's doing.
  std::optional<storage::Usage> usage;  // Of an array that finished, or that stopped after it started.

  [[nodiscard]] bool is_last() const { return kind != Kind::kStarted && kind != Kind::kProgress; }
  [[nodiscard]] int64_t snapshot_bytes() const;
};

// Shared by all workers.
struct JobSignals {
  std::atomic<bool> stop = false;  // Asks each job to checkpoint and return.
  std::atomic<int64_t> jobs_at_once = 1;
  std::atomic<int64_t> threads_per_job = 1;  // More, once there are fewer jobs than cores.
  std::atomic<int64_t> epochs = 0;           // Trained so far, over all runs.
  std::atomic<int64_t> steps = 0;            // Taken so far, over all arrays.
  std::atomic<double> training_seconds = 0;  // Spent in training and validation, by `training_clock`.
  std::mutex gpu_mutex;                      // For GpuShare.
};

// Trains on the calling thread, and sends a report when runs end and when a checkpoint is due. Writes nothing.
void train(const Problem& problem, Job job, JobSignals& signals, const std::function<void(Report)>& send);

[[nodiscard]] inline std::string unfused_notice(const std::string& reason) {
  return "note: some trials train unfused, which is slower: " + reason;
}

// The first line of an exception's message, without LibTorch's stack trace, or all of a fused::ModelError.
[[nodiscard]] std::string describe(const std::exception& error);

}  // namespace hfta::tuner
