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

// Decides from the settings and the results alone; trials[i].number is i. The caller stores `add` and `prune` in one
// transaction, trains, marks the trials that completed, diverged or failed, and asks again. It may ask again after any
// part of `train` is done, as it does after a crash: it then gets the rest, and the sweep ends the same.
// A diverged trial has no score for the epoch in which it diverged, or one that is not finite.
//
// Trials are added a round at a time, when none is live. To extend a sweep, pass the wider settings with the same
// trials. To retry a trial, put it back to waiting, with or without its scores.
[[nodiscard]] Decision decide(const Settings& settings, std::span<const Trial> trials);

// Gives the same answers as `decide`, but remembers what it has read, so that a call costs in line with a round and not
// with the whole sweep. Between calls, trials and scores may only be added, and only live trials may change state:
// make a new one after putting a trial back to waiting.
class Scheduler {
 public:
  explicit Scheduler(Settings settings);
  Scheduler(Scheduler&&) noexcept;
  Scheduler& operator=(Scheduler&&) noexcept;
  ~Scheduler();

  [[nodiscard]] Decision decide(std::span<const Trial> trials);

 private:
  class Memory;
  std::unique_ptr<Memory> memory_;
};

// Whether a trial has ended, complete or pruned, with a value at least as good as the settings' target.
[[nodiscard]] bool reached_target(const Settings& settings, std::span<const Trial> trials);

}  // namespace hfta::search
