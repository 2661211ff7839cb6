#pragma once

#include <string>

#include "tuner/report/leaderboard.h"

namespace hfta::tuner {

// What `show` prints: a trial's state and why it has it, its score and parameters, and each run's metrics by epoch.
[[nodiscard]] std::string trial_text(const Leaderboard& leaderboard, const Standing& standing);

// Why the trial ended before its last epoch. Empty if it did not.
[[nodiscard]] std::string reason(const Leaderboard& leaderboard, const Standing& standing);

}  // namespace hfta::tuner
