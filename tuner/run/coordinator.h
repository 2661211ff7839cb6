#pragma once

#include <chrono>
#include <cstdint>

#include "tuner/run/ledger.h"
#include "tuner/run/problem.h"

namespace hfta::tuner {

enum class Ending {
  kFinished,
  kOutOfTime,
  kInterrupted,  // By `interrupt_signal`.
  kTrialFailed,  // Under `on_failure: stop`.
};

// What one call of `coordinate` did.
struct Effort {
  Ending ending = Ending::kFinished;
  int64_t arrays = 0;
  int64_t lane_arrays = 0;
  int64_t epochs = 0;           // Over all runs.
  double training_seconds = 0;  // Processor time in training and validation, over all threads.
};

// Trains until the sweep ends or must stop, and leaves everything committed. The time limit counts from `start`.
//
// Work comes in waves. Search is asked, its decision and the arrays planned for it are stored together, and all those
// arrays finish before search is asked again. A resumed sweep first finishes the stored arrays. So search and the
// planner see the same states, and every array has the same members, however often the process is killed.
[[nodiscard]] Effort coordinate(Problem& problem, Ledger& ledger, std::chrono::steady_clock::time_point start);

}  // namespace hfta::tuner
