#include "search/bands.h"

#include <algorithm>
#include <set>

namespace hfta::search {

std::vector<int64_t> band_epochs(const EarlyTerminate& settings) {
  constexpr int64_t kMostBands = 100;  // As in Weights & Biases.
  std::set<int64_t> epochs;
  if (settings.max_iter > 0) {
    double band = static_cast<double>(settings.max_iter) / settings.eta;
    for (int64_t i = 0; i < std::min(settings.s, kMostBands) && band >= 1; ++i) {
      epochs.insert(static_cast<int64_t>(band));
      band /= settings.eta;
    }
  } else {
    auto band = static_cast<double>(settings.min_iter);
    for (int64_t i = 0; i < kMostBands && band < 1e18; ++i) {
      epochs.insert(static_cast<int64_t>(band));
      band *= settings.eta;
    }
  }
  return {epochs.begin(), epochs.end()};
}

Bands::Bands(const EarlyTerminate& settings, Goal goal)
    : settings_(settings), goal_(goal), epochs_(band_epochs(settings)), fields_(epochs_.size()) {}

void Bands::add(Field& field, double value) const {
  field.passing.push(cost(value, goal_));
  field.failing.push(field.passing.top());
  field.passing.pop();
  const auto count = static_cast<double>(field.passing.size() + field.failing.size());
  while (!field.failing.empty() && field.passing.size() <= static_cast<size_t>(count / settings_.eta)) {
    field.passing.push(field.failing.top());
    field.failing.pop();
  }
}

void Bands::record(const Trial& trial) {
  if (std::ssize(bands_recorded_) <= trial.number) bands_recorded_.resize(trial.number + 1);
  for (size_t& band = bands_recorded_[trial.number]; band < epochs_.size(); ++band) {
    if (epochs_[band] > std::ssize(trial.scores)) break;
    const Score& score = trial.scores[epochs_[band] - 1];
    if (is_finite(score)) add(fields_[band], score.value);
  }
}

bool Bands::stops(const Trial& trial) const {
  const auto band = std::ranges::find(epochs_, std::ssize(trial.scores));
  if (band == epochs_.end()) return false;
  if (!is_finite(trial.scores.back())) return true;
  double own = cost(trial.scores.back().value, goal_);
  if (!settings_.strict) {
    for (const Score& score : trial.scores) own = std::min(own, cost(score.value, goal_));
  }
  return own > fields_[band - epochs_.begin()].passing.top();
}

}  // namespace hfta::search
