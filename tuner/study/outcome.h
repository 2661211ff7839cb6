#pragma once

#include "tuner/coordinate/training_stats.h"
#include "tuner/task/own_task.h"

namespace hfta::tuner {

// What `Study::run` found.
struct Outcome {
  Ending ending = Ending::kFinished;
  Sweep sweep;  // As it ran, which for a stored one is with the defaults that it began with.
  Dataset dataset;
  storage::Results results;
  std::filesystem::path checkpoint_folder;

  // The best complete trial; and the best of those that have trained longest. Null if there is none.
  [[nodiscard]] const search::Trial* winner() const;
  [[nodiscard]] const search::Trial* leader() const;
  [[nodiscard]] bool has_weights(const search::Trial& trial) const;
  [[nodiscard]] bool reached_target() const;

  // The best few trials for people, and all of them for programs.
  [[nodiscard]] std::string table() const;
  [[nodiscard]] std::string json() const;

  // These need a winner. A line with the scores of a model that ignores its inputs, if there is one; and a sentence for
  // each of the winner's parameters that lies at an edge of the search.
  [[nodiscard]] std::string baseline_line() const;
  [[nodiscard]] std::vector<std::string> edge_notes() const;

  // For a sweep with the user's model, and a trial that has weights. Calls `build` with those of its first run, after
  // seeding LibTorch's generator as for that trial.
  using Weights = std::map<std::string, at::Tensor>;
  void rebuild(const search::Trial& trial, const std::function<void(const ModelRequest&, const Weights&)>& build) const;
};

}  // namespace hfta::tuner
