#include "search/trial.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <tuple>

namespace hfta::search {
namespace {

constexpr std::array<std::string_view, 6> kStateNames = {"WAITING", "RUNNING",  "COMPLETE",
                                                         "PRUNED",  "DIVERGED", "FAIL"};

// Less is better: complete, pruned or neither, then the epochs of a pruned one, its score and its number.
std::tuple<int, int64_t, double, double, int64_t> standing(const Trial& trial, Goal goal) {
  if (!has_result(trial)) return {2, 0, 0, 0, trial.number};
  const bool is_pruned = trial.state == State::kPruned;
  const Score& last = trial.scores.back();
  return {is_pruned ? 1 : 0, is_pruned ? -std::ssize(trial.scores) : 0, cost(last.value, goal), last.loss,
          trial.number};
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
  std::vector<size_t> order(trials.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t index) { return standing(trials[index], goal); });
  return order;
}

}  // namespace hfta::search
