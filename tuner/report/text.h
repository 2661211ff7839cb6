#pragma once

#include <span>
#include <string>

#include "storage/records.h"
#include "tuner/report/leaderboard.h"
#include "tuner/report/overview.h"
#include "tuner/report/query.h"

// Results for people, as docs/results.md shows them.
namespace hfta::tuner {

// "32 trials (30 complete, 2 diverged), ranked by highest val_accuracy at the last epoch".
[[nodiscard]] std::string trial_counts_text(const Leaderboard& leaderboard);

// A heading with the count of trials in each state; a table of the selected trials, with the parameters that vary in
// the sweep; then the winner with its parameters and its test score, or that there is no winner.
[[nodiscard]] std::string leaderboard_text(const Leaderboard& leaderboard, const Selection& selection);

// The same for the best `top` trials, as a run prints it when it ends.
[[nodiscard]] std::string leaderboard_text(const storage::Results& results, size_t top = 10);

// What `show` prints: a trial's state and why it has it, its score and parameters, and each run's metrics by epoch.
[[nodiscard]] std::string trial_text(const Leaderboard& leaderboard, const Standing& standing);

// Why the trial ended before its last epoch. Empty if it did not.
[[nodiscard]] std::string reason(const Leaderboard& leaderboard, const Standing& standing);

// A table with a row for each array.
[[nodiscard]] std::string arrays_text(std::span<const storage::Array> arrays);

// A table with a row for each sweep.
[[nodiscard]] std::string sweeps_text(std::span<const SweepOverview> sweeps);

}  // namespace hfta::tuner
