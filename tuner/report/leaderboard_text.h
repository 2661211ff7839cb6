#pragma once

#include <string>

#include "storage/records.h"
#include "tuner/report/query.h"

namespace hfta::tuner {

// "32 trials (30 complete, 2 diverged), ranked by highest val_accuracy at the last epoch".
[[nodiscard]] std::string census_text(const Leaderboard& leaderboard);

// A heading with the count of trials in each state; a table of the selected trials, with the parameters that vary in
// the sweep; then the winner with its parameters and its test score, or that there is no winner.
[[nodiscard]] std::string leaderboard_text(const Leaderboard& leaderboard, const Selection& selection);

// The same for the best `top` trials, as a run prints it when it ends.
[[nodiscard]] std::string leaderboard_text(const storage::Results& results, size_t top = 10);

// "val_accuracy 0.9722", with the spread if the trial has several runs. It must have a value.
[[nodiscard]] std::string score_text(const storage::Sweep& sweep, const storage::Summary& summary);

// The lines for a trial's parameters, with every digit, and for its test score if it has one.
[[nodiscard]] std::string details_text(const Standing& standing);

}  // namespace hfta::tuner
