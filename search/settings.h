#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "search/space.h"
#include "search/trial.h"

namespace hfta::search {

enum class Method { kGrid, kRandom, kBayes, kHyperband };

// "grid", "random", "bayes" or "hyperband".
[[nodiscard]] std::string_view to_text(Method method);

// Needs 1 <= min_epochs <= max_epochs and eta >= 2.
struct HyperbandSettings {
  int64_t max_epochs = 81;
  int64_t min_epochs = 1;
  int64_t eta = 3;
  bool operator==(const HyperbandSettings&) const = default;
};

// The `early_terminate` of Weights & Biases. Either min_iter is above 0, or max_iter and s are.
struct EarlyTerminate {
  int64_t min_iter = 0;  // Bands at min_iter, min_iter * eta, min_iter * eta^2, ...
  int64_t max_iter = 0;  // Bands at max_iter / eta, ..., max_iter / eta^s.
  int64_t s = 0;
  double eta = 3;      // Above 1.
  bool strict = true;  // Judge a trial by its score at the band, not by its best so far.
  bool operator==(const EarlyTerminate&) const = default;
};

// Everything that search depends on, besides the results.
struct Settings {
  Method method = Method::kRandom;
  Space space;  // Finite for a grid.
  Goal goal = Goal::kMinimize;
  uint64_t seed = 0;
  std::optional<int64_t> run_cap;  // Most trials.
  std::optional<double> target;    // No new round starts once a trial has ended with a value this good.
  int64_t round_size = 256;        // Trials proposed at once. Hyperband takes whole sets of brackets, at least one.
  std::vector<Params> try_first;   // What they leave out is drawn. They may lie outside the space.

  // A trial's max_epochs is its value of this parameter or, without one, `epochs`. Hyperband uses neither.
  std::string epochs_parameter = "epochs";
  int64_t epochs = 1;

  HyperbandSettings hyperband;  // For that method only.
  std::optional<EarlyTerminate> early_terminate;

  // What a trial that lacks a parameter has for it. So a trial from before the parameter joined the space is not
  // repeated.
  Params implied;

  bool operator==(const Settings&) const = default;
};

// How many epochs a trial with these parameters trains for, unless it is stopped.
[[nodiscard]] int64_t max_epochs(const Settings& settings, const Params& params);

}  // namespace hfta::search
