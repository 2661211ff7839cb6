#include "bench/search/scaling.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <functional>

#include "search/random.h"
#include "search/scheduler.h"

namespace hfta::bench {
namespace {

using search::Method;
using search::Settings;

// Six parameters, with exactly this many configurations.
search::Space finite_space(int64_t size) {
  search::Space space;
  for (const char* name : {"batch_size", "depth", "dropout", "momentum"}) {
    space.push_back({name, search::Steps{.last_index = 4}});
  }
  space.push_back({"optimizer", search::Choice{.values = {"sgd", "rmsprop"}}});
  space.push_back({"width", search::Steps{.last_index = static_cast<uint64_t>(size / 1250 - 1)}});
  return space;
}

Settings drawn(Method method, int64_t trials) {
  Settings settings{.method = method, .space = finite_space(trials), .run_cap = trials, .epochs = 9};
  settings.space.back().distribution = search::Range();
  settings.hyperband.max_epochs = 9;
  return settings;
}

// The seconds spent in `decide`. Scores are random numbers.
double time_sweep(const Settings& settings) {
  const auto scheduler = search::make_scheduler(settings);
  search::Random random(1);
  std::vector<search::Trial> trials;
  std::chrono::duration<double> spent{};
  while (true) {
    const auto start = std::chrono::steady_clock::now();
    search::Decision decision = scheduler->decide(trials);
    spent += std::chrono::steady_clock::now() - start;
    if (decision.empty()) return spent.count();
    std::ranges::move(decision.add, std::back_inserter(trials));
    for (const int64_t number : decision.prune) trials[number].state = search::State::kPruned;
    for (const auto& [number, epochs] : decision.train) {
      search::Trial& trial = trials[number];
      while (std::ssize(trial.scores) < epochs) trial.scores.push_back({.value = random.uniform()});
      if (epochs == trial.max_epochs) trial.state = search::State::kComplete;
    }
  }
}

void print_row(std::string_view name, const std::function<Settings(int64_t)>& settings_for) {
  const auto best_of_three = [&](int64_t trials) {
    const Settings settings = settings_for(trials);
    return std::min({time_sweep(settings), time_sweep(settings), time_sweep(settings)});
  };
  const double small = best_of_three(10'000);
  const double large = best_of_three(100'000);
  fmt::print("| {} | {:.0f} ms | {:.0f} ms | {:.1f} |\n", name, 1000 * small, 1000 * large, large / small);
}

}  // namespace

void print_scaling() {
  fmt::print("| Sweep | 10,000 trials | 100,000 trials | Ratio |\n|---|---|---|---|\n");
  print_row("Grid", [](int64_t trials) { return Settings{.method = Method::kGrid, .space = finite_space(trials)}; });
  print_row("Random", [](int64_t trials) { return drawn(Method::kRandom, trials); });
  print_row("Random, until a finite space is used up",
            [](int64_t trials) { return Settings{.space = finite_space(trials)}; });
  print_row("Random with `early_terminate`", [](int64_t trials) {
    Settings settings = drawn(Method::kRandom, trials);
    settings.early_terminate = {.min_iter = 1};
    return settings;
  });
  print_row("Hyperband", [](int64_t trials) { return drawn(Method::kHyperband, trials); });
}

}  // namespace hfta::bench
