#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "search/settings.h"

namespace hfta::search {

// `trials` trials train until they have finished `epochs` epochs.
struct Rung {
  int64_t trials = 0;
  int64_t epochs = 0;
  bool operator==(const Rung&) const = default;
};

struct Bracket {
  std::vector<Rung> rungs;
  int64_t times = 1;  // How often the sweep runs it.
  bool operator==(const Bracket&) const = default;
};

// The work in a sweep, if no trial stops early for any reason but Hyperband's rungs, and no target is reached.
struct Plan {
  std::optional<int64_t> trials;  // Empty if the sweep goes on until it is stopped.
  std::optional<int64_t> epochs;  // Over all trials, not counting folds and repeats. Empty when `trials` is.
  bool epochs_are_exact = true;   // False if they are estimated from a sample.
  std::vector<Bracket> brackets;  // Hyperband's, in order. One that is cut short comes last.
};

// The most trials that the method runs, however large the space: the run_cap, or else one set of Hyperband's brackets.
[[nodiscard]] std::optional<int64_t> trial_budget(const Settings& settings);

// Takes well under a second for a space of any size.
[[nodiscard]] Plan plan(const Settings& settings);

// Calls `visit` with each of the first `count` trials that the sweep would run without its run_cap, or with all if the
// space has fewer. Bayesian search depends on results, so past its first round these are random draws.
void preview(const Settings& settings, int64_t count, const std::function<void(const Trial&)>& visit);

// Up to `count` trials that stand for the whole sweep: all of them if it has no more, and otherwise a random sample.
[[nodiscard]] std::vector<Trial> typical_trials(const Settings& settings, int64_t count);

}  // namespace hfta::search
