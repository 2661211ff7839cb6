#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <map>
#include <string>

#include "storage/records.h"

namespace hfta::tuner {

enum class Ending {
  kFinished,
  kOutOfTime,
  kInterrupted,  // By `interrupt_signal`.
  kTrialFailed,  // Under `on_failure: stop`.
};

using RunsByBackend = std::map<std::string, int64_t>;

// How well some arrays fuse, as in "12 runs, 4.0 to an array: 10 on lanes, 2 on single".
[[nodiscard]] std::string fusion_text(const RunsByBackend& runs, int64_t arrays);

// What one `run` or `resume` did.
struct TrainingStats {
  Ending ending = Ending::kFinished;
  int64_t arrays = 0;             // That started.
  RunsByBackend runs_by_backend;  // In those.
  int64_t epochs = 0;             // Over all runs.
  double training_seconds = 0;    // In training and validation, over all threads, by `training_clock`.

  // The most of any array that did not throw.
  int64_t width = 0;
  storage::Usage usage;
  int64_t times_out_of_memory = 0;

  void note_usage(int64_t array_width, const storage::Usage& array_usage);
};

// Three lines for the end of a run that took `seconds`.
[[nodiscard]] std::string stats_text(const TrainingStats& stats, c10::Device device, int64_t threads, double seconds);

}  // namespace hfta::tuner
