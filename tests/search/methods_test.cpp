#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "search/plan.h"
#include "tests/search/simulation.h"

namespace hfta::search {
namespace {

using testing::ElementsAre;

Settings hyperband(HyperbandSettings settings) {
  return {.method = Method::kHyperband, .space = {{"x", Range()}}, .hyperband = settings};
}

std::vector<int64_t> starters(const HyperbandSettings& settings) {
  std::vector<int64_t> counts;
  for (const Bracket& bracket : plan(hyperband(settings)).brackets) counts.push_back(bracket.rungs[0].trials);
  return counts;
}

std::vector<int64_t> reaching(const std::vector<Trial>& trials, int64_t epochs) {
  std::vector<int64_t> numbers;
  for (const Trial& trial : trials) {
    if (std::ssize(trial.scores) >= epochs) numbers.push_back(trial.number);
  }
  return numbers;
}

TEST(Hyperband, BracketsFollowAlgorithmOne) {
  EXPECT_THAT(starters({.max_epochs = 81}), ElementsAre(81, 34, 15, 8, 5));
  EXPECT_THAT(starters({.max_epochs = 243}), ElementsAre(243, 98, 41, 18, 9, 6));  // log(243) / log(3) is below 5.
  EXPECT_THAT(starters({.max_epochs = 1000, .eta = 10}), ElementsAre(1000, 134, 20, 4));
  EXPECT_THAT(starters({.max_epochs = 81, .min_epochs = 9}), ElementsAre(9, 5, 3));
  EXPECT_THAT(starters({.max_epochs = 2}), ElementsAre(1));
  EXPECT_THAT(plan(hyperband({.max_epochs = 81})).brackets[1].rungs,
              ElementsAre(Rung{34, 3}, Rung{11, 9}, Rung{3, 27}, Rung{1, 81}));
  EXPECT_THAT(plan(hyperband({.max_epochs = 20})).brackets[0].rungs, ElementsAre(Rung{9, 2}, Rung{3, 6}, Rung{1, 20}));
}

TEST(Hyperband, BracketsRepeatUpToTheRunCap) {
  Settings settings = hyperband({.max_epochs = 9});
  settings.run_cap = 17 + 9 + 2;
  EXPECT_THAT(plan(settings).brackets, ElementsAre(Bracket{{{9, 1}, {3, 3}, {1, 9}}, 2}, Bracket{{{5, 3}, {1, 9}}, 1},
                                                   Bracket{{{3, 9}}, 1}, Bracket{{{2, 3}, {1, 9}}, 1}));
}

TEST(Hyperband, PromotesTheBestOfEachBracket) {
  Settings settings = hyperband({.max_epochs = 9});
  const Objective by_number = [](const Trial& trial, int64_t) { return trial.number; };
  EXPECT_THAT(reaching(simulate(settings, by_number), 3), ElementsAre(0, 1, 2, 9, 10, 11, 12, 13, 14, 15, 16));
  EXPECT_THAT(reaching(simulate(settings, by_number), 9), ElementsAre(0, 9, 14, 15, 16));
  settings.goal = Goal::kMaximize;
  EXPECT_THAT(reaching(simulate(settings, by_number), 9), ElementsAre(8, 13, 14, 15, 16));
  EXPECT_THAT(reaching(simulate(settings, [](const Trial&, int64_t) { return 1; }), 9), ElementsAre(0, 9, 14, 15, 16));
}

TEST(Hyperband, TheLossBreaksTies) {
  Settings settings = hyperband({.max_epochs = 3});
  settings.run_cap = 3;
  std::vector<Trial> trials = decide(settings, {}).add;
  for (Trial& trial : trials) trial.scores = {{.value = 0.9, .loss = trial.number == 1 ? 0.2 : 0.3}};
  EXPECT_THAT(decide(settings, trials).prune, ElementsAre(0, 2));
}

TEST(Hyperband, AllBracketsTrainTogetherToTheNextRung) {
  const Decision first = decide(hyperband({.max_epochs = 81}), {});
  ASSERT_EQ(first.train.size(), 143);
  for (const Assignment& assignment : first.train) EXPECT_EQ(assignment.epochs, 1);
}

TEST(Hyperband, NeverPromotesADivergedTrial) {
  for (const Goal goal : {Goal::kMinimize, Goal::kMaximize}) {
    Settings settings = hyperband({.max_epochs = 9});
    settings.goal = goal;
    const auto one_survives = [](const Trial& trial, int64_t) { return trial.number == 4 ? 0.5 : std::nan(""); };
    const auto trials = simulate(settings, one_survives);
    EXPECT_THAT(reaching(trials, 2), ElementsAre(4));
    EXPECT_EQ(rank(trials, goal)[0], 4);
    EXPECT_TRUE(
        std::ranges::none_of(simulate(settings, [](const Trial&, int64_t) { return std::nan(""); }), has_result));
  }
}

TEST(Hyperband, ARetriedTrialCompetesWithItsBracket) {
  const Settings settings = hyperband({.max_epochs = 9});
  auto trials = simulate(settings, [](const Trial& trial, int64_t) -> std::optional<double> {
    if (trial.number == 0 || trial.number == 8) return std::nullopt;
    return trial.number;
  });
  trials[0].state = trials[8].state = State::kWaiting;
  trials = simulate(settings, [](const Trial& trial, int64_t) { return trial.number; }, trials);
  EXPECT_EQ(trials[0].state, State::kComplete);
  EXPECT_EQ(trials[8].state, State::kPruned);
  EXPECT_EQ(trials[8].scores.size(), 1);
}

// The median over seeds of the best value in 64 trials.
double typical_best(Settings settings, const Objective& objective) {
  settings.run_cap = 64;
  settings.round_size = 16;
  std::vector<double> best;
  for (settings.seed = 0; settings.seed < 15; ++settings.seed) {
    const auto trials = simulate(settings, objective);
    best.push_back(trials[rank(trials, settings.goal)[0]].scores.back().value);
  }
  std::ranges::sort(best);
  return best[best.size() / 2];
}

TEST(Bayes, BeatsRandomSearchForBothGoals) {
  const auto bowl = [](const Trial& trial) {
    return std::pow(std::log10(number(trial, "lr")) + 3, 2) + std::pow(number(trial, "n") / 10 - 7, 2) +
           std::pow(5 * number(trial, "x") - 1, 2);
  };
  Settings settings{.space = {{"lr", Range{Range::Shape::kLogUniform, 1e-6, 1}}, integers("n", 100), {"x", Range()}}};
  const double random = typical_best(settings, [&](const Trial& trial, int64_t) { return bowl(trial); });
  settings.method = Method::kBayes;
  EXPECT_LT(typical_best(settings, [&](const Trial& trial, int64_t) { return bowl(trial); }), random / 4);
  settings.goal = Goal::kMaximize;
  EXPECT_GT(typical_best(settings, [&](const Trial& trial, int64_t) { return -bowl(trial); }), -random / 4);
}

TEST(Bayes, LearnsConditionalParametersAndAvoidsDivergence) {
  const Settings settings{.method = Method::kBayes,
                          .space = {{"optimizer", Choice{{"sgd", "adam", "wild"}}},
                                    {"momentum", Range(), {{"optimizer", {"sgd"}}}},
                                    {"x", Range()}},
                          .run_cap = 96,
                          .round_size = 16};
  const auto trials = simulate(settings, [](const Trial& trial, int64_t) {
    if (trial.params.contains("momentum")) return std::abs(number(trial, "momentum") - 0.8);
    return trial.params.at("optimizer") == Value("adam") ? 1 : std::nan("");
  });
  const auto later = std::span(trials).subspan(48);
  for (const Trial& trial : trials) EXPECT_TRUE(contains(settings.space, trial.params));
  EXPECT_LE(std::ranges::count(later, State::kDiverged, &Trial::state), 4);  // Random search would have 16.
  EXPECT_GE(std::ranges::count_if(later, [](const Trial& trial) { return trial.scores[0].value < 0.1; }), 24);
}

TEST(Bayes, GoesOnWhenEveryTrialDiverges) {
  const Settings settings{.method = Method::kBayes, .space = {{"x", Range()}}, .run_cap = 40, .round_size = 16};
  EXPECT_EQ(count_distinct(simulate(settings, [](const Trial&, int64_t) { return std::nan(""); })), 40);
}

}  // namespace
}  // namespace hfta::search
