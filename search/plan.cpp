#include "search/plan.h"

#include <algorithm>
#include <cmath>

#include "search/hyperband.h"
#include "search/proposer.h"

namespace hfta::search {
namespace {

constexpr int64_t kEpochSample = 10'000;

std::optional<int64_t> count_trials(const Settings& settings) {
  const auto cap = trial_budget(settings);
  const auto configurations = count_configurations(settings);
  if (cap && configurations) return std::min(*cap, *configurations);
  return cap ? cap : configurations;
}

// A promoted trial goes on from its checkpoint, so a rung costs only the epochs since the last.
int64_t epochs_of(const std::vector<Bracket>& brackets) {
  int64_t total = 0;
  for (const Bracket& bracket : brackets) {
    int64_t done = 0;
    for (const Rung& rung : bracket.rungs) {
      total = capped_sum(total, capped_product(capped_product(rung.trials, rung.epochs - done), bracket.times));
      done = rung.epochs;
    }
  }
  return total;
}

bool epochs_vary(const Settings& settings) {
  const Parameter* found = find_parameter(settings.space, settings.epochs_parameter);
  if (found != nullptr && (count_values(found->distribution) != 1 || !found->conditions.empty())) {
    return true;
  }
  return std::ranges::any_of(settings.try_first,
                             [&](const Params& p) { return p.contains(settings.epochs_parameter); });
}

}  // namespace

std::optional<int64_t> trial_budget(const Settings& settings) {
  if (settings.run_cap || settings.method != Method::kHyperband) return settings.run_cap;
  return Hyperband(settings.hyperband).trials_per_set();
}

Plan plan(const Settings& settings) {
  Plan result{.trials = count_trials(settings)};
  if (!result.trials) return result;
  if (settings.method == Method::kHyperband) {
    result.brackets = Hyperband(settings.hyperband).brackets(*result.trials);
    result.epochs = epochs_of(result.brackets);
  } else if (!epochs_vary(settings)) {
    result.epochs = capped_product(*result.trials, std::max<int64_t>(0, max_epochs(settings, draw(settings.space, 0))));
  } else {
    const std::vector<Trial> sample = typical_trials(settings, kEpochSample);
    double sum = 0;
    for (const Trial& trial : sample) sum += static_cast<double>(trial.max_epochs);
    const double total = sum / static_cast<double>(sample.size()) * static_cast<double>(*result.trials);
    result.epochs = std::llround(std::clamp(total, 0.0, 9e18));
    result.epochs_are_exact = *result.trials <= kEpochSample &&
                              (settings.method != Method::kBayes || result.trials == count_configurations(settings));
  }
  return result;
}

void preview(const Settings& settings, int64_t count, const std::function<void(const Trial&)>& visit) {
  constexpr int64_t kChunk = 1024;  // So that the first are shown at once, however many are asked for.
  Proposer proposer(settings);
  std::vector<Trial> trials;
  while (std::ssize(trials) < count) {
    std::vector<Trial> chunk = proposer.propose(trials, std::min(kChunk, count - std::ssize(trials)));
    if (chunk.empty()) return;
    for (Trial& trial : chunk) {
      visit(trial);
      trials.push_back(std::move(trial));
    }
  }
}

std::vector<Trial> typical_trials(const Settings& settings, int64_t count) {
  Settings capped = settings;  // A cap below its size makes a grid draw its points.
  capped.run_cap = std::min(count, count_trials(settings).value_or(count));
  return Proposer(capped).propose({}, *capped.run_cap);
}

}  // namespace hfta::search
