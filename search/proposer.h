#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "search/grid.h"
#include "search/settings.h"

namespace hfta::search {

// Chooses configurations that no trial has had. Its answers depend on the settings and the trials, not on earlier
// calls.
class Proposer {
 public:
  // The settings must outlive it.
  explicit Proposer(const Settings& settings);

  // Up to `count` new trials to follow `trials`, which start with the trials of any earlier call. There are fewer only
  // when the space is used up. The run_cap is the caller's concern.
  [[nodiscard]] std::vector<Trial> propose(std::span<const Trial> trials, int64_t count);

 private:
  // What has been used, by the stored trials or by the round that is being made.
  struct Progress {
    std::vector<size_t> untried;  // Indices into try_first.
    int64_t position = 0;         // The walk through the grid has found everything before this in use.
  };

  void note(const Params& params, Progress& progress) const;
  [[nodiscard]] bool is_new(const Params& params) const;
  [[nodiscard]] std::optional<Params> new_draw(int64_t number) const;
  [[nodiscard]] std::optional<Params> next_in_walk(Progress& progress) const;

  const Settings* settings_;
  Grid grid_;
  bool in_order_;       // A grid that is run whole is walked from its start. All else is drawn.
  int64_t stride_ = 1;  // Of the walk. It shares no factor with the grid's size, so the walk visits every point.
  size_t trials_read_ = 0;
  Progress stored_;
  std::unordered_set<std::string> stored_keys_;
  std::unordered_set<std::string> round_keys_;
};

// How many trials the space and try_first allow, whatever the run_cap. Empty if there is no end to them.
[[nodiscard]] std::optional<int64_t> count_configurations(const Settings& settings);

}  // namespace hfta::search
