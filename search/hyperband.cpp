#include "search/hyperband.h"

#include <algorithm>
#include <tuple>

namespace hfta::search {
namespace {

// The numbers of the best `quota` members at a rung, in rising order.
std::vector<int64_t> promoted(std::span<const Trial> members, int64_t epochs, int64_t quota, Goal goal) {
  std::vector<std::tuple<double, double, int64_t>> field;
  for (const Trial& trial : members) {
    if (std::ssize(trial.scores) < epochs) continue;
    const Score& score = trial.scores[epochs - 1];
    if (is_finite(score)) field.emplace_back(cost(score.value, goal), score.loss, trial.number);
  }
  std::ranges::sort(field);
  field.resize(std::min(std::ssize(field), quota));
  std::vector<int64_t> numbers;
  numbers.reserve(field.size());
  for (const auto& entry : field) numbers.push_back(std::get<2>(entry));
  std::ranges::sort(numbers);
  return numbers;
}

}  // namespace

Hyperband::Hyperband(const HyperbandSettings& settings) : eta_(settings.eta), starts_{0} {
  int64_t power = 1;  // eta^s, for the bracket with s halvings.
  while (settings.max_epochs / power / eta_ >= settings.min_epochs) power *= eta_;
  for (int64_t p = power; p >= 1; p /= eta_) rung_epochs_.push_back(settings.max_epochs / p);
  const int64_t count = std::ssize(rung_epochs_);
  for (int64_t s = count - 1; s >= 0; --s, power /= eta_) {
    starts_.push_back(starts_.back() + (count * power + s) / (s + 1));
  }
}

std::vector<Rung> Hyperband::rungs(size_t bracket, int64_t starters) const {
  std::vector<Rung> result;
  for (size_t i = bracket; i < rung_epochs_.size(); ++i, starters /= eta_) {
    result.push_back({.trials = std::max<int64_t>(starters, 1), .epochs = rung_epochs_[i]});
  }
  return result;
}

std::vector<Bracket> Hyperband::brackets(int64_t trials) const {
  const int64_t sets = trials / trials_per_set();
  const int64_t rest = trials % trials_per_set();
  std::vector<Bracket> result;
  for (size_t i = 0; i < rung_epochs_.size(); ++i) {
    const int64_t times = sets + (rest >= starts_[i + 1] ? 1 : 0);
    if (times > 0) result.push_back({rungs(i, starts_[i + 1] - starts_[i]), times});
  }
  for (size_t i = 0; i < rung_epochs_.size(); ++i) {
    if (rest > starts_[i] && rest < starts_[i + 1]) result.push_back({rungs(i, rest - starts_[i]), 1});
  }
  return result;
}

std::vector<int64_t> Hyperband::losers(std::span<const Trial> trials, std::span<const int64_t> judged, int64_t epochs,
                                       Goal goal) const {
  const size_t rung = std::ranges::find(rung_epochs_, epochs) - rung_epochs_.begin();
  if (rung + 1 >= rung_epochs_.size()) return {};
  std::vector<int64_t> result;
  for (auto next = judged.begin(); next != judged.end();) {
    const int64_t in_set = *next % trials_per_set();
    const size_t bracket = std::ranges::upper_bound(starts_, in_set) - starts_.begin() - 1;
    const int64_t first = *next - in_set + starts_[bracket];
    const int64_t end = std::min(*next - in_set + starts_[bracket + 1], std::ssize(trials));
    const auto after = std::lower_bound(next, judged.end(), end);
    if (bracket <= rung) {
      const int64_t quota = rungs(bracket, end - first)[rung - bracket + 1].trials;
      const auto winners = promoted(trials.subspan(first, end - first), epochs, quota, goal);
      std::set_difference(next, after, winners.begin(), winners.end(), std::back_inserter(result));
    }
    next = after;
  }
  return result;
}

}  // namespace hfta::search
