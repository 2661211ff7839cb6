#pragma once

#include <cstdint>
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
[[nodiscard]] Decision decide(const Settings& settings, std::span<const Trial> trials);

}  // namespace hfta::search
