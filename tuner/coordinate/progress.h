#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "search/plan.h"
#include "tuner/coordinate/ledger.h"
#include "tuner/sweep/sweep.h"

namespace hfta::tuner {

// The status line of a sweep that is training. Both arguments must outlive it.
class Progress {
 public:
  Progress(const Sweep& sweep, const Ledger& ledger);

  // Call it as often as you like. This `run` or `resume` has so far trained `epochs`, over all runs, in `seconds`.
  void show(int64_t epochs, double seconds);

 private:
  struct Moment {
    double seconds = 0;
    int64_t ended = 0;  // Trials.
    double share = 0;   // Of the planned epochs, those that are trained or no longer needed.
  };

  void review_trials(double seconds);
  [[nodiscard]] double share_done(int64_t epochs) const;
  [[nodiscard]] std::optional<double> seconds_left(const Moment& now) const;

  const Sweep& sweep_;
  const Ledger& ledger_;
  search::Plan plan_;
  int64_t earlier_epochs_ = 0;
  std::optional<Moment> first_;  // Rates count from here, which leaves out reading the data.

  // What `review_trials` found, and when.
  double reviewed_at_ = 0;
  int64_t spared_epochs_ = 0;
  std::string best_;
};

// The best of the trials with a finite score that have trained longest, or null. It stands in for the winner while no
// trial is complete.
[[nodiscard]] const search::Trial* leading_trial(const storage::Results& results);

}  // namespace hfta::tuner
