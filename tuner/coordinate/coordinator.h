#pragma once

#include <chrono>

#include "search/scheduler.h"
#include "tuner/coordinate/ledger.h"
#include "tuner/coordinate/training_stats.h"
#include "tuner/train/executor.h"
#include "tuner/train/problem.h"

namespace hfta::tuner {

// Trains until the sweep ends or must stop, and leaves everything committed. The time limit counts from `start`.
// Throws DeviceLost, or std::runtime_error if the disk, the host's memory or the executor lets no array go on.
//
// Work comes in waves. Search is asked, its decision and the arrays planned for it are stored together, and all those
// arrays finish before search is asked again. A resumed sweep first finishes the stored arrays. So search and the
// planner see the same states, and every array has the same members, however often the process is killed.
//
// Where widths adapt, one array of each kind is measured first, and the other trials wait for the next wave.
// Stored arrays that were planned for another kind of device are planned again.
[[nodiscard]] TrainingStats coordinate(Problem& problem, Ledger& ledger, search::Scheduler& scheduler,
                                       Executor& executor, std::chrono::steady_clock::time_point start);

}  // namespace hfta::tuner
