#include <gtest/gtest.h>
#include <rapidcheck.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "search/grid.h"
#include "search/plan.h"
#include "search/random.h"
#include "tests/search/simulation.h"

namespace hfta::search {
namespace {

// From low to high, both included.
int64_t any(int64_t low, int64_t high) { return *rc::gen::resize(100, rc::gen::inRange(low, high + 1)); }

// Each parameter may depend on earlier ones.
Space any_finite_space() {
  std::vector<Parameter> parameters;
  for (int64_t i = 0, count = any(0, 5); i < count; ++i) {
    Parameter parameter = integers({static_cast<char>('z' - i)}, any(1, 4));
    for (const Parameter& earlier : parameters) {
      if (any(0, 3) == 0) parameter.conditions.push_back({earlier.name, {any(0, 3), any(0, 3)}, any(0, 1) == 1});
    }
    parameters.push_back(parameter);
  }
  return in_dependency_order(parameters);
}

Settings any_settings() {
  Settings settings{.method = static_cast<Method>(any(0, 3)),
                    .space = any_finite_space(),
                    .goal = static_cast<Goal>(any(0, 1)),
                    .seed = static_cast<uint64_t>(any(0, 1000)),
                    .run_cap = any(1, 60),
                    .round_size = any(1, 24),
                    .epochs = any(1, 9),
                    .hyperband = {.max_epochs = any(2, 12), .min_epochs = any(1, 2), .eta = any(2, 3)}};
  if (settings.method != Method::kGrid && any(0, 2) > 0) settings.space.push_back({"real", Range()});
  if (any(0, 1) == 1) settings.space.push_back({"epochs", Steps{.first = 1, .stride = 3, .last_index = 2}});
  if (any(0, 2) == 0) settings.try_first = {{{"z", any(0, 5)}}, {{"z", any(0, 5)}}};
  return settings;
}

void add_any_stopping(Settings& settings) {
  if (any(0, 1) == 1)
    settings.early_terminate = {.min_iter = any(1, 3), .eta = any(3, 6) / 2.0, .strict = any(0, 1) == 1};
  if (any(0, 4) == 0) settings.target = settings.goal == Goal::kMinimize ? 0 : 7;
}

// Eight levels, so ties are common. Now and then a trial fails or diverges.
std::optional<double> rough(const Trial& trial, int64_t epoch) {
  const double luck = scattered(trial, epoch + 1000);
  if (luck < 0.03) return std::nullopt;
  return luck < 0.06 ? std::nan("") : std::floor(8 * scattered(trial, epoch));
}

// Does a random part of each decision and then asks again. With `forget`, it asks a new scheduler each time.
std::vector<Trial> simulate_with_crashes(const Settings& settings, std::vector<Trial> trials, bool forget) {
  Random random(any(0, 1000));
  const auto scheduler = make_scheduler(settings);
  while (true) {
    if (random.uniform() < 0.1) (void)scheduler->decide(trials);  // A decision that is lost before it is stored.
    const Decision decision = forget ? decide(settings, trials) : scheduler->decide(trials);
    if (decision.empty()) return trials;
    store(decision, trials);
    for (const auto& [assigned, epochs] : decision.train) {
      Trial& trial = trials[assigned];
      while (is_live(trial.state) && std::ssize(trial.scores) < epochs && random.uniform() < 0.7)
        train_epoch(trial, rough);
    }
  }
}

void expand(const Space& space, size_t position, Params params, std::vector<Params>& all) {
  if (position == space.size()) {
    all.push_back(params);
  } else if (!space[position].is_active(params)) {
    expand(space, position + 1, params, all);
  } else {
    for (uint64_t i = 0; i < count_values(space[position].distribution); ++i) {
      params[space[position].name] = value_at(space[position].distribution, i);
      expand(space, position + 1, params, all);
    }
  }
}

RC_GTEST_PROP(GridProperty, EqualsAPlainEnumeration, ()) {
  const Space space = any_finite_space();
  std::vector<Params> all;
  expand(space, 0, {}, all);
  const Grid grid(space);
  RC_ASSERT(grid.size().value() == std::ssize(all));
  for (int64_t i = 0; i < std::ssize(all); ++i) RC_ASSERT((grid.at(i) == all[i] && contains(space, all[i])));
  for (size_t i = 0; i < space.size(); ++i) {
    RC_ASSERT(grid.is_ever_active(i) ==
              std::ranges::any_of(all, [&](const Params& p) { return p.contains(space[i].name); }));
  }
}

RC_GTEST_PROP(SchedulerProperty, EndsTheSameAfterAnyPartialProgress, ()) {
  Settings settings = any_settings();
  add_any_stopping(settings);
  const auto unbroken = summarise(simulate(settings, rough));
  RC_ASSERT(summarise(simulate_with_crashes(settings, {}, true)) == unbroken);
  RC_ASSERT(summarise(simulate_with_crashes(settings, {}, false)) == unbroken);
}

RC_GTEST_PROP(SchedulerProperty, DoesExactlyThePlannedWork, ()) {
  const Settings settings = any_settings();
  const auto trials = simulate(settings);
  const Plan planned = plan(settings);
  int64_t epochs = 0;
  for (const Trial& trial : trials) epochs += std::ssize(trial.scores);
  RC_ASSERT(std::ssize(trials) == planned.trials.value());
  RC_ASSERT(count_distinct(trials) == trials.size());
  if (planned.epochs_are_exact) RC_ASSERT(epochs == planned.epochs.value());
}

RC_GTEST_PROP(SchedulerProperty, PreviewShowsTheTrialsThatRun, ()) {
  const Settings settings = any_settings();
  const auto trials = simulate(settings);
  const int64_t count = std::min(std::ssize(trials), settings.method == Method::kBayes ? settings.round_size : 100);
  int64_t shown = 0;
  preview(settings, count, [&](const Trial& trial) { RC_ASSERT((trial.params == trials[shown++].params)); });
  RC_ASSERT(shown == count);
}

RC_GTEST_PROP(SchedulerProperty, ExtendingAndRetryingRedoNothing, ()) {
  Settings settings = any_settings();
  add_any_stopping(settings);
  std::vector<Trial> trials = simulate(settings, rough);
  const auto before = summarise(trials);
  std::set<int64_t> retried;
  for (Trial& trial : trials) {
    if (trial.state != State::kFail) continue;
    retried.insert(trial.number);
    trial.state = State::kWaiting;
    if (any(0, 1) == 1) trial.scores.clear();
  }
  *settings.run_cap += any(0, 30);
  settings.target.reset();
  if (auto* steps = settings.space.empty() ? nullptr : std::get_if<Steps>(&settings.space[0].distribution)) {
    steps->last_index += any(0, 2);
  }

  const auto extended = simulate(settings, scattered, trials);
  const auto after = summarise(extended);
  for (int64_t i = 0; i < std::ssize(before); ++i) RC_ASSERT(retried.contains(i) || after[i] == before[i]);
  RC_ASSERT(count_distinct(extended) == extended.size());
  RC_ASSERT(std::ranges::none_of(extended, [](const Trial& trial) { return is_live(trial.state); }));
  if (settings.try_first.empty()) RC_ASSERT(std::ssize(extended) == plan(settings).trials.value());
  RC_ASSERT(summarise(simulate_with_crashes(settings, trials, true)) == summarise(simulate(settings, rough, trials)));
}

}  // namespace
}  // namespace hfta::search
