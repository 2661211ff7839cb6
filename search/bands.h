#pragma once

#include <cstdint>
#include <functional>
#include <queue>
#include <vector>

#include "search/settings.h"

namespace hfta::search {

// The epochs at which early_terminate judges trials, rising. May be empty.
[[nodiscard]] std::vector<int64_t> band_epochs(const EarlyTerminate& settings);

// Early termination as Weights & Biases does it. Of the n trials that have reached a band, the one in place n / eta
// (rounded down, from 0) sets the bar, and a trial that is worse stops.
class Bands {
 public:
  Bands(const EarlyTerminate& settings, Goal goal);

  [[nodiscard]] const std::vector<int64_t>& epochs() const { return epochs_; }

  // Counts the trial's scores at the bands that it has reached since it was last recorded.
  void record(const Trial& trial);

  // Whether a recorded trial is at a band, and stops there.
  [[nodiscard]] bool stops(const Trial& trial) const;

 private:
  // The costs at one band, split so that the bar is the top of `passing`.
  struct Field {
    std::priority_queue<double> passing;
    std::priority_queue<double, std::vector<double>, std::greater<>> failing;
  };

  void add(Field& field, double value) const;

  EarlyTerminate settings_;
  Goal goal_;
  std::vector<int64_t> epochs_;
  std::vector<Field> fields_;
  std::vector<size_t> bands_recorded_;  // By trial number.
};

}  // namespace hfta::search
