#include "search/proposer.h"

#include <algorithm>
#include <numbers>
#include <numeric>

#include "search/random.h"
#include "search/tpe.h"

namespace hfta::search {
namespace {

// After this many repeats in a row, a finite space is walked instead, and an infinite one counts as used up.
constexpr int kDrawsInFiniteSpace = 64;
constexpr int kDrawsInInfiniteSpace = 10'000;

std::string key_of(const Params& params, const Params& implied) {
  std::string key;
  for (const auto& [name, value] : params) {
    if (const auto found = implied.find(name); found != implied.end() && same_value(found->second, value)) continue;
    key.append(name).append(1, '\0').append(identity(value)).append(1, '\0');
  }
  return key;
}

bool has_values(const Params& params, const Params& wanted) {
  return std::ranges::all_of(wanted, [&](const auto& entry) {
    const auto found = params.find(entry.first);
    return found != params.end() && same_value(found->second, entry.second);
  });
}

Params complete_first(const Settings& settings, size_t index) {
  return draw(settings.space, derive(derive(settings.seed, "try_first"), index), settings.try_first[index]);
}

}  // namespace

std::optional<int64_t> count_configurations(const Settings& settings) {
  auto count = Grid(settings.space).size();
  if (!count) return std::nullopt;
  std::vector<Params> tried;
  for (size_t i = 0; i < settings.try_first.size(); ++i) {
    if (std::ranges::any_of(tried, [&](const Params& p) { return has_values(p, settings.try_first[i]); })) continue;
    tried.push_back(complete_first(settings, i));
    if (!contains(settings.space, tried.back())) count = capped_sum(*count, 1);
  }
  return count;
}

Proposer::Proposer(const Settings& settings)
    : settings_(&settings),
      grid_(settings.space),
      in_order_(settings.method == Method::kGrid && grid_.size() &&
                settings.run_cap.value_or(Grid::kVast) >= count_configurations(settings)) {
  stored_.untried.resize(settings.try_first.size());
  std::iota(stored_.untried.begin(), stored_.untried.end(), 0);
  if (!in_order_ && grid_.size()) {
    // Strides of the golden section spread evenly over the grid.
    stride_ = static_cast<int64_t>(static_cast<double>(*grid_.size()) / std::numbers::phi);
    while (std::gcd(stride_, *grid_.size()) != 1) ++stride_;
  }
}

void Proposer::note(const Params& params, Progress& progress) const {
  std::erase_if(progress.untried, [&](size_t i) { return has_values(params, settings_->try_first[i]); });
}

bool Proposer::is_new(const Params& params) const {
  const std::string key = key_of(params, settings_->implied);
  return !stored_keys_.contains(key) && !round_keys_.contains(key);
}

std::optional<Params> Proposer::new_draw(int64_t number) const {
  const uint64_t key = derive(derive(settings_->seed, "trial"), number);
  const int attempts = grid_.size() ? kDrawsInFiniteSpace : kDrawsInInfiniteSpace;
  for (int attempt = 0; attempt < attempts; ++attempt) {
    Params params = draw(settings_->space, derive(key, attempt));
    if (is_new(params)) return params;
  }
  return std::nullopt;
}

std::optional<Params> Proposer::next_in_walk(Progress& progress) const {
  for (const int64_t size = grid_.size().value_or(0); progress.position < size; ++progress.position) {
    Params params = grid_.at(static_cast<int64_t>(static_cast<__int128>(progress.position) * stride_ % size));
    if (is_new(params)) return params;
  }
  return std::nullopt;
}

std::vector<Trial> Proposer::propose(std::span<const Trial> trials, int64_t count) {
  for (; trials_read_ < trials.size(); ++trials_read_) {
    stored_keys_.insert(key_of(trials[trials_read_].params, settings_->implied));
    note(trials[trials_read_].params, stored_);
  }
  round_keys_.clear();
  (void)next_in_walk(stored_);  // Moves past the stored trials for good.
  Progress progress = stored_;

  std::optional<Tpe> tpe;
  if (settings_->method == Method::kBayes && Tpe::has_enough(trials)) tpe.emplace(*settings_, trials);

  std::vector<Trial> round;
  while (std::ssize(round) < count) {
    const int64_t number = std::ssize(trials) + std::ssize(round);
    std::optional<Params> params;
    if (!progress.untried.empty()) params = complete_first(*settings_, progress.untried.front());
    if (!params && tpe) params = tpe->suggest(number, [&](const Params& candidate) { return is_new(candidate); });
    if (!params && !in_order_) params = new_draw(number);
    if (!params) params = next_in_walk(progress);
    if (!params) break;
    round_keys_.insert(key_of(*params, settings_->implied));
    note(*params, progress);
    if (tpe) tpe->add_pending(*params);
    const int64_t epochs = max_epochs(*settings_, *params);
    round.push_back({.number = number, .params = std::move(*params), .max_epochs = epochs});
  }
  return round;
}

}  // namespace hfta::search
