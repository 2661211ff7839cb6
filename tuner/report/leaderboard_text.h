#pragma once

#include <string>

#include "storage/records.h"

namespace hfta::tuner {

// What a run prints when it ends, and `leaderboard` by default: a heading with the count of trials in each state, a
// table of the best `top` trials, then the winner with its parameters and its test score, or that there is no winner.
[[nodiscard]] std::string leaderboard_text(const storage::Results& results, size_t top = 10);

}  // namespace hfta::tuner
