#pragma once

#include <chrono>
#include <memory>

#include "tuner/coordinate/effort.h"
#include "tuner/coordinate/ledger.h"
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
// Where widths adapt, a wave ends for a kind of array at its probe, and search asks again for the trials left out.
// Stored arrays that were planned for another kind of device are planned again.
//
// With no executor, threads of this process train.
[[nodiscard]] Effort coordinate(Problem& problem, Ledger& ledger, std::chrono::steady_clock::time_point start,
                                std::unique_ptr<Executor> executor = nullptr);

}  // namespace hfta::tuner
