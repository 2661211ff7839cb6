#pragma once

#include <span>
#include <string>

#include "tuner/report/leaderboard.h"

namespace hfta::tuner {

// The sweep as a file of Optuna's JournalStorage, with one study. Its trials keep their numbers, and its best trial is
// the winner if that is complete. docs/results.md says what becomes of each thing. `arrays` give the times.
[[nodiscard]] std::string optuna_journal(const Leaderboard& leaderboard, std::span<const storage::Array> arrays);

}  // namespace hfta::tuner
