#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "search/plan.h"
#include "search/settings.h"

namespace hfta::search {

// Algorithm 1 of Li et al., "Hyperband" (JMLR 2018), in integer arithmetic.
// A trial's number gives its bracket: the brackets follow each other, the most exploring first, and then repeat.
class Hyperband {
 public:
  explicit Hyperband(const HyperbandSettings& settings);

  // The trials that start in one set of brackets.
  [[nodiscard]] int64_t trials_per_set() const { return starts_.back(); }

  // The epochs of the rungs, rising to max_epochs.
  [[nodiscard]] const std::vector<int64_t>& rung_epochs() const { return rung_epochs_; }

  // The brackets of a sweep with this many trials.
  [[nodiscard]] std::vector<Bracket> brackets(int64_t trials) const;

  // Those of `judged` that are not promoted. They are rising trial numbers, and have all finished exactly `epochs`.
  // A trial competes with every member of its bracket that has a finite score at that rung, whatever became of it.
  [[nodiscard]] std::vector<int64_t> losers(std::span<const Trial> trials, std::span<const int64_t> judged,
                                            int64_t epochs, Goal goal) const;

 private:
  // Bracket i starts at rung i. One that is short of starters still takes one trial to the end.
  [[nodiscard]] std::vector<Rung> rungs(size_t bracket, int64_t starters) const;

  int64_t eta_;
  std::vector<int64_t> rung_epochs_;
  std::vector<int64_t> starts_;  // Within a set, bracket i has the numbers from starts_[i] to before starts_[i + 1].
};

}  // namespace hfta::search
