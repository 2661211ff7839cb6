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
  // Empty unless the winner is hardly better than that model, on the validation rows or on the test rows.
  [[nodiscard]] std::string baseline_warning() const;
  [[nodiscard]] std::vector<std::string> edge_notes() const;

  // For a sweep with the user's model. They call `build` after seeding LibTorch's generator as for the trial. The first
  // gives it the weights of the trial's first run, which it must have. The second trains new ones on all the rows, for
  // the epochs that gave the trial its score.
  using Weights = std::map<std::string, at::Tensor>;
  using Build = std::function<void(const ModelRequest&, const Weights&)>;
  void rebuild(const search::Trial& trial, const Build& build) const;
  void refit(const search::Trial& trial, const Build& build) const;

 private:
  void build_with(const search::Trial& trial, const Weights& weights, const Build& build) const;
};

}  // namespace hfta::tuner
