#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "search/settings.h"
#include "search/trial.h"

namespace hfta::search {

// An order to train a trial until it has finished `epochs` epochs.
struct Assignment {
  int64_t number = 0;
  int64_t epochs = 0;
};

// What happens next. An empty decision ends the sweep.
struct Decision {
  std::vector<Trial> add;         // New, waiting trials, numbered on from the last.
  std::vector<int64_t> prune;     // Live trials that stop for good.
  std::vector<Assignment> train;  // May name trials in `add`. They can train in any order, or at once.

  [[nodiscard]] bool empty() const { return add.empty() && prune.empty() && train.empty(); }
};

// Decides which trials are added, pruned and trained. The coordinator asks it, and knows no search method.
class Scheduler {
 public:
  virtual ~Scheduler() = default;

  // `trials` is the whole sweep so far, and trials[i].number is i. The answer must depend on them alone, though an
  // implementation may cache: between calls, trials and scores are only added, and only live trials change state.
  //
  // The caller stores `add` and `prune` in one transaction, trains, marks the trials that completed, diverged or
  // failed, and asks again. It may ask again after any part of `train` is done, as it does after a crash: it then gets
  // the rest, and the sweep ends the same. A diverged trial has no score for its last epoch, or one that is not finite.
  [[nodiscard]] virtual Decision decide(std::span<const Trial> trials) = 0;
};

// Grid, random, Bayesian or Hyperband search. It adds trials a round at a time, when none is live, and a call costs in
// line with a round. To extend a sweep, or after putting a trial back to waiting to retry it, make a new one.
[[nodiscard]] std::unique_ptr<Scheduler> make_scheduler(Settings settings);

// Whether a trial has ended, complete or pruned, with a value at least as good as the settings' target.
[[nodiscard]] bool reached_target(const Settings& settings, std::span<const Trial> trials);

}  // namespace hfta::search
