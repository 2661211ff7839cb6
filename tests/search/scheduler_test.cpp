#include "search/scheduler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "search/bands.h"
#include "search/grid.h"
#include "search/plan.h"
#include "tests/search/simulation.h"

namespace hfta::search {
namespace {

using testing::ElementsAre;

std::vector<int64_t> epochs_trained(const std::vector<Trial>& trials) {
  std::vector<int64_t> epochs;
  epochs.reserve(trials.size());
  for (const Trial& trial : trials) epochs.push_back(std::ssize(trial.scores));
  return epochs;
}

Space twelve_digits() {
  Space space;
  for (char name = 'a'; name < 'a' + 12; ++name) space.push_back(integers({name}, 10));
  return space;
}

TEST(GridSearch, RunsEachPointOnceAndEnds) {
  const Settings settings{
      .method = Method::kGrid, .space = {integers("a", 3), integers("b", 2), integers("c", 2)}, .round_size = 5};
  const auto trials = simulate(settings);
  ASSERT_EQ(trials.size(), 12);
  for (const Trial& trial : trials) {
    EXPECT_EQ(4 * number(trial, "a") + 2 * number(trial, "b") + number(trial, "c"), trial.number);
  }
  EXPECT_TRUE(decide(settings, trials).empty());
}

TEST(GridSearch, InactiveParametersMultiplyNothing) {
  const Space space = in_dependency_order({integers("momentum", 3, {{"optimizer", {"sgd"}}}),
                                           integers("nesterov", 2, {{"momentum", {int64_t{0}}, true}}),
                                           {"optimizer", Choice{{"sgd", "adam"}}}});
  EXPECT_EQ(Grid(space).size(), 1 + 2 * 2 + 1);
  const auto trials = simulate({.method = Method::kGrid, .space = space});
  EXPECT_EQ(count_distinct(trials), 6);
  EXPECT_EQ(trials.back().params, (Params{{"optimizer", "adam"}}));
}

TEST(GridSearch, CountsManyConditionsWithoutListingThem) {
  std::vector<Parameter> parameters;
  for (int i = 0; i < 30; ++i) {
    parameters.push_back(integers("flag" + std::to_string(i), 2));
    parameters.push_back(integers("size" + std::to_string(i), 2, {{parameters.back().name, {int64_t{1}}}}));
  }
  EXPECT_EQ(Grid(in_dependency_order(parameters)).size(), 205'891'132'094'649);  // 3^30
}

TEST(GridSearch, AVastGridIsCountedAndSampled) {
  Settings settings{.method = Method::kGrid, .space = twelve_digits(), .epochs = 3};
  EXPECT_EQ(plan(settings).trials, 1'000'000'000'000);
  EXPECT_EQ(plan(settings).epochs, 3'000'000'000'000);
  EXPECT_EQ(Grid(settings.space).at(123'456'789'012).at("d"), Value(int64_t{4}));
  settings.run_cap = 200;
  const auto trials = simulate(settings);
  EXPECT_EQ(count_distinct(trials), 200);
  const auto low = std::ranges::count_if(trials, [](const Trial& trial) { return number(trial, "a") < 5; });
  EXPECT_NEAR(low, 100, 25);  // The first 200 points would all have a = 0.

  settings.space.push_back(integers("z", uint64_t{1} << 62));
  EXPECT_EQ(Grid(settings.space).size(), Grid::kVast);
  EXPECT_EQ(count_distinct(simulate(settings)), 200);
}

TEST(RandomSearch, ASmallSpaceIsUsedUpWithoutRepeats) {
  for (const Method method : {Method::kRandom, Method::kBayes, Method::kHyperband}) {
    const Settings settings{
        .method = method, .space = {integers("a", 2), {"b", Choice{{"x", "y"}, {1, 1e-12}}}}, .run_cap = 10};
    const auto trials = simulate(settings);
    EXPECT_EQ(trials.size(), 4);
    EXPECT_EQ(count_distinct(trials), 4);
    EXPECT_EQ(plan(settings).trials, 4);
  }
}

TEST(RandomSearch, TheSeedAloneDecidesTheDraws) {
  Settings settings{.space = {{"x", Range()}, integers("n", 5)}, .seed = 3, .run_cap = 20};
  const auto first = summarise(simulate(settings));
  settings.round_size = 3;
  EXPECT_EQ(summarise(simulate(settings)), first);
  settings.seed = 4;
  EXPECT_NE(summarise(simulate(settings))[0], first[0]);
}

TEST(RandomSearch, EndsWhenAnUnboundedSpaceGivesNothingNew) {
  const auto trials = simulate({.space = {{"n", Range{Range::Shape::kNormal, 5, 0.01, 1, true}}}, .run_cap = 10});
  ASSERT_EQ(trials.size(), 1);
  EXPECT_EQ(number(trials[0], "n"), 5);
}

TEST(Scheduler, AReachedTargetEndsTheSweepAfterItsRound) {
  const Objective value = [](const Trial& trial, int64_t) { return number(trial, "a"); };
  Settings settings{
      .method = Method::kGrid, .space = {integers("a", 100)}, .goal = Goal::kMaximize, .target = 8, .round_size = 4};
  EXPECT_EQ(simulate(settings, value).size(), 12);
  settings.goal = Goal::kMinimize;
  EXPECT_EQ(simulate(settings, value).size(), 4);
  settings.target = -1;
  EXPECT_FALSE(reached_target(settings, simulate(settings, value)));
}

TEST(Scheduler, TriesTheGivenConfigurationsFirstAndOnlyOnce) {
  const Settings settings{
      .method = Method::kGrid,
      .space = {integers("a", 2), integers("b", 2)},
      .try_first = {{{"a", int64_t{1}}, {"b", int64_t{1}}}, {{"a", int64_t{7}}}, {{"a", int64_t{7}}}}};
  const auto trials = simulate(settings);
  ASSERT_EQ(trials.size(), 5);
  EXPECT_EQ(count_distinct(trials), 5);
  EXPECT_EQ(plan(settings).trials, 5);
  EXPECT_EQ(trials[0].params, settings.try_first[0]);
  EXPECT_EQ(number(trials[1], "a"), 7);
  EXPECT_TRUE(trials[1].params.contains("b"));
}

TEST(Scheduler, MoreValuesAddOnlyTheMissingPoints) {
  Settings settings{.method = Method::kGrid, .space = {integers("a", 2), integers("b", 2)}};
  const auto before = simulate(settings);
  settings.space[1] = integers("b", 3);
  const auto after = simulate(settings, scattered, before);
  ASSERT_EQ(after.size(), 6);
  EXPECT_EQ(number(after[4], "b"), 2);
  EXPECT_EQ(number(after[5], "b"), 2);
}

TEST(Scheduler, EachTrialTrainsForItsOwnEpochs) {
  const Settings settings{.method = Method::kGrid, .space = {{"epochs", Choice{{int64_t{2}, int64_t{5}}}}}};
  EXPECT_THAT(epochs_trained(simulate(settings)), ElementsAre(2, 5));
  EXPECT_EQ(plan(settings).epochs, 7);
  EXPECT_TRUE(plan(settings).epochs_are_exact);
}

TEST(Plan, EstimatesTheEpochsOfALargeSweepAndKnowsAnEndlessOne) {
  Settings settings{.method = Method::kGrid, .space = twelve_digits()};
  settings.space.insert(settings.space.begin(), {"epochs", Choice{{int64_t{10}, int64_t{30}}}});
  const Plan large = plan(settings);
  EXPECT_FALSE(large.epochs_are_exact);
  EXPECT_NEAR(large.epochs.value() / 2e12, 20, 0.4);
  EXPECT_EQ(plan({.space = {{"x", Range()}}}).trials, std::nullopt);
}

TEST(EarlyTerminate, BandsAreThoseOfWeightsAndBiases) {
  const auto from_min = band_epochs({.min_iter = 3});
  EXPECT_THAT(std::vector(from_min.begin(), from_min.begin() + 4), ElementsAre(3, 9, 27, 81));
  EXPECT_THAT(band_epochs({.max_iter = 27, .s = 2}), ElementsAre(3, 9));
  EXPECT_THAT(band_epochs({.max_iter = 10, .s = 9, .eta = 2}), ElementsAre(1, 2, 5));
}

TEST(EarlyTerminate, StopsTrialsThatAreWorseThanTheBar) {
  const Objective value = [](const Trial& trial, int64_t) { return number(trial, "a"); };
  Settings settings{
      .method = Method::kGrid, .space = {integers("a", 9)}, .epochs = 5, .early_terminate = {{.min_iter = 1}}};
  EXPECT_THAT(epochs_trained(simulate(settings, value)), ElementsAre(5, 5, 3, 3, 1, 1, 1, 1, 1));
  settings.goal = Goal::kMaximize;
  EXPECT_THAT(epochs_trained(simulate(settings, value)), ElementsAre(1, 1, 1, 1, 1, 3, 3, 5, 5));
  settings.goal = Goal::kMinimize;
  settings.round_size = 3;  // Later rounds are held to the bar of all trials so far, and none passes it.
  EXPECT_THAT(epochs_trained(simulate(settings, value)), ElementsAre(5, 3, 1, 1, 1, 1, 1, 1, 1));
}

TEST(EarlyTerminate, OnlyStrictIgnoresAnEarlierBest) {
  const Objective value = [](const Trial& trial, int64_t epoch) {
    return epoch == 1 && trial.number == 3 ? 0 : trial.number;
  };
  Settings settings{.method = Method::kGrid,
                    .space = {integers("a", 4)},
                    .epochs = 3,
                    .early_terminate = {{.min_iter = 2, .strict = false}}};
  EXPECT_THAT(epochs_trained(simulate(settings, value)), ElementsAre(3, 3, 2, 3));
  settings.early_terminate->strict = true;
  EXPECT_THAT(epochs_trained(simulate(settings, value)), ElementsAre(3, 3, 2, 2));
}

TEST(Rank, PutsCompleteThenPrunedThenTheRestForBothGoals) {
  const double nan = std::nan("");
  const std::vector<Trial> trials = {
      {0, {}, State::kDiverged, 2, {{nan, nan}}},       {1, {}, State::kPruned, 3, {{0.1, 0}}},
      {2, {}, State::kComplete, 1, {{0.5, 2}}},         {3, {}, State::kComplete, 1, {{0.5, 1}}},
      {4, {}, State::kPruned, 3, {{0.9, 0}, {0.9, 0}}}, {5, {}, State::kComplete, 1, {{0.7, 0}}},
      {6, {}, State::kComplete, 1, {{0.5, 1}}},         {7, {}, State::kFail, 1, {}},
      {8, {}, State::kComplete, 1, {{nan, 0}}}};
  EXPECT_THAT(rank(trials, Goal::kMinimize), ElementsAre(3, 6, 2, 5, 4, 1, 0, 7, 8));
  EXPECT_THAT(rank(trials, Goal::kMaximize), ElementsAre(5, 3, 6, 2, 4, 1, 0, 7, 8));
}

TEST(State, NamesReadBack) {
  for (const std::string_view name : {"WAITING", "RUNNING", "COMPLETE", "PRUNED", "DIVERGED", "FAIL"}) {
    EXPECT_EQ(to_text(state_from_text(name).value()), name);
  }
  EXPECT_EQ(state_from_text("PRUNED"), State::kPruned);
  EXPECT_EQ(state_from_text("pruned"), std::nullopt);
}

}  // namespace
}  // namespace hfta::search
