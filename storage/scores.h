#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "storage/records.h"

// From the metrics of runs to the scores of trials. Search, checkpoints and reports all score through these.
namespace hfta::storage {

// The metric that breaks ties. Every run records it.
inline constexpr const char* kTieBreaker = "val_loss";

// Whether the run was better after epoch `a` than after epoch `b`, both counted from 1. A NaN is worst.
[[nodiscard]] bool is_better_epoch(const Run& run, const Objective& objective, int64_t a, int64_t b);

// search::Trial::scores for a trial with these runs. It has finished the epochs that all its runs have, except that a
// run that is out of patience keeps its score while the others go on. A run scores NaN at the epoch of its divergence.
[[nodiscard]] std::vector<search::Score> scores(std::span<const Run> runs, const Objective& objective);

// Every metric after an epoch, from 1, that the trial has finished: the mean over its runs.
[[nodiscard]] Metrics metrics_at(std::span<const Run> runs, int64_t epoch);

// A trial's row in a leaderboard.
struct Summary {
  int64_t epochs = 0;
  std::optional<double> value;         // Missing before the first epoch ends. NaN if the trial diverged.
  std::optional<double> spread;        // The sample standard deviation of its runs' values, if it has several.
  Metrics metrics;                     // Every metric: the mean over the runs, each at its scored epoch.
  Metrics test;                        // The mean over the runs, if all were tested.
  std::vector<int64_t> scored_epochs;  // For each run, from 1. Empty if `value` is missing.
  std::string failure;                 // Of the first run that failed.
};

[[nodiscard]] Summary summarize(std::span<const Run> runs, const Objective& objective);

// The number of the trial that ranks first, if it is complete. A pruned trial wins only once no trial is left to train,
// since it was pruned in favour of those.
[[nodiscard]] std::optional<int64_t> winner(const Results& results);

}  // namespace hfta::storage
