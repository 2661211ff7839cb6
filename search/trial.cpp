#include "search/trial.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace hfta::search {
namespace {

constexpr std::array<std::string_view, 6> kStateNames = {"WAITING", "RUNNING",  "COMPLETE",
                                                         "PRUNED",  "DIVERGED", "FAIL"};

// Less is better.
struct Standing {
  int tier = 2;
  int64_t minus_epochs = 0;
  double cost = 0;
  double loss = 0;
  int64_t number = 0;
  size_t index = 0;

  auto operator<=>(const Standing&) const = default;
};

Standing standing(const Trial& trial, size_t index, Goal goal) {
  Standing result{.number = trial.number, .index = index};
  if (!has_result(trial)) return result;
  result.tier = trial.state == State::kComplete ? 0 : 1;
  result.minus_epochs = trial.state == State::kComplete ? 0 : -std::ssize(trial.scores);
  result.cost = cost(trial.scores.back().value, goal);
  result.loss = trial.scores.back().loss;
  return result;
}

}  // namespace

std::string_view to_text(State state) { return kStateNames.at(static_cast<size_t>(state)); }

std::optional<State> state_from_text(std::string_view text) {
  const auto* found = std::ranges::find(kStateNames, text);
  if (found == kStateNames.end()) return std::nullopt;
  return static_cast<State>(found - kStateNames.begin());
}

bool is_finite(const Score& score) { return std::isfinite(score.value) && std::isfinite(score.loss); }

bool has_result(const Trial& trial) {
  const bool ended_well = trial.state == State::kComplete || trial.state == State::kPruned;
  return ended_well && !trial.scores.empty() && is_finite(trial.scores.back());
}

std::vector<size_t> rank(std::span<const Trial> trials, Goal goal) {
  std::vector<Standing> standings;
  standings.reserve(trials.size());
  for (size_t i = 0; i < trials.size(); ++i) standings.push_back(standing(trials[i], i, goal));
  std::sort(standings.begin(), standings.end());
  std::vector<size_t> order;
  order.reserve(trials.size());
  for (const Standing& entry : standings) order.push_back(entry.index);
  return order;
}

}  // namespace hfta::search
