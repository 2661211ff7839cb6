#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "search/value.h"

namespace hfta::search {

enum class State { kWaiting, kRunning, kComplete, kPruned, kDiverged, kFail };

// "WAITING", "RUNNING", "COMPLETE", "PRUNED", "DIVERGED" or "FAIL", and back.
[[nodiscard]] std::string_view to_text(State state);
[[nodiscard]] std::optional<State> state_from_text(std::string_view text);

// Whether a trial in this state may train further.
[[nodiscard]] constexpr bool is_live(State state) { return state == State::kWaiting || state == State::kRunning; }

enum class Goal { kMinimize, kMaximize };

// How good a trial is after some epoch.
struct Score {
  double value = 0;  // The sweep's metric.
  double loss = 0;   // The validation loss, which breaks ties.
};

// Whether both numbers are finite. Any other score is never promoted and never wins.
[[nodiscard]] bool is_finite(const Score& score);

// The value with its sign set so that less is better.
[[nodiscard]] constexpr double cost(double value, Goal goal) { return goal == Goal::kMinimize ? value : -value; }

// What search knows of a trial.
struct Trial {
  int64_t number = 0;  // From 0, in the order of proposal.
  Params params;
  State state = State::kWaiting;
  int64_t max_epochs = 0;  // It is complete after this many epochs, or sooner if it runs out of patience.
  // scores[e] is its score had it ended after epoch e + 1, with the metric's summary applied and the mean taken over
  // its folds and repeats. The size is the number of epochs that it has finished.
  std::vector<Score> scores;
};

// Whether a trial is complete or pruned, with a finite last score.
[[nodiscard]] bool has_result(const Trial& trial);

// The leaderboard's order, as indices into `trials`: complete trials by score, then pruned ones by epochs and score,
// then the rest. Exact ties go to the lower number.
[[nodiscard]] std::vector<size_t> rank(std::span<const Trial> trials, Goal goal);

}  // namespace hfta::search
