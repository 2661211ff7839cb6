#include "storage/scores.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <cmath>

namespace hfta::storage {
namespace {

using search::Goal;
using search::State;
using testing::ElementsAre;
using testing::IsNan;

const Objective kLast{.metric = "val_accuracy", .goal = Goal::kMaximize};
const Objective kBest{.metric = "val_accuracy", .goal = Goal::kMaximize, .best_epoch = true};

Run run_of(State state, const std::vector<double>& accuracy, std::vector<double> loss = {}) {
  loss.resize(accuracy.size(), 1);
  return {.state = state, .curves = {{"val_accuracy", accuracy}, {"val_loss", loss}}};
}

std::vector<double> values(const std::vector<Run>& runs, const Objective& objective) {
  std::vector<double> result;
  for (const search::Score& score : scores(runs, objective)) result.push_back(score.value);
  return result;
}

TEST(Scores, TheBestEpochIsTheBestSoFarWithTiesToTheLowerLossAndThenTheEarlier) {
  const std::vector runs = {run_of(State::kComplete, {1, 5, 2, 5, 5}, {9, 8, 1, 7, 7})};
  EXPECT_THAT(values(runs, kLast), ElementsAre(1, 5, 2, 5, 5));
  EXPECT_THAT(values(runs, kBest), ElementsAre(1, 5, 5, 5, 5));
  EXPECT_THAT(summarize(runs, kBest).scored_epochs, ElementsAre(4));
  EXPECT_EQ(summarize(runs, kBest).metrics, (Metrics{{"val_accuracy", 5}, {"val_loss", 7}}));
  EXPECT_EQ(summarize(runs, {.metric = "val_loss", .best_epoch = true}).value, 1);
}

TEST(Scores, ATrialIsAsFarAsItsSlowestRunButOneOutOfPatienceKeepsItsScore) {
  const std::vector runs = {run_of(State::kComplete, {3}), run_of(State::kRunning, {3, 6, 9, 12}),
                            run_of(State::kRunning, {0, 3, 6})};
  EXPECT_THAT(values(runs, kLast), ElementsAre(2, 4, 6));
  const Summary summary = summarize(runs, kLast);
  EXPECT_EQ(summary.epochs, 3);
  EXPECT_EQ(summary.value, 6);
  EXPECT_EQ(summary.spread, 3);  // Of 3, 9 and 6.
  EXPECT_THAT(summary.scored_epochs, ElementsAre(1, 3, 3));
}

TEST(Scores, DivergenceInOneRunIsNanWhateverCameBefore) {
  const std::vector runs = {run_of(State::kComplete, {1, 2, 3}), run_of(State::kDiverged, {9, 0.1})};
  for (const Objective& objective : {kLast, kBest}) {
    EXPECT_THAT(values(runs, objective), ElementsAre(5, IsNan()));
    EXPECT_THAT(summarize(runs, objective).value.value(), IsNan());
  }
}

TEST(Scores, ATestScoreNeedsEveryRun) {
  std::vector runs = {run_of(State::kComplete, {1}), run_of(State::kComplete, {1})};
  runs[0].test = {{"test_loss", 1}};
  EXPECT_TRUE(summarize(runs, kLast).test.empty());
  runs[1].test = {{"test_loss", 2}};
  EXPECT_EQ(summarize(runs, kLast).test, (Metrics{{"test_loss", 1.5}}));
}

TEST(Scores, ACompleteTrialWinsOrAPrunedOneOnceNoneIsLive) {
  Results results{.trials = {{.number = 0, .state = State::kDiverged},
                             {.number = 1, .state = State::kRunning, .scores = {{.value = 1}}}}};
  EXPECT_EQ(winner(results), std::nullopt);
  results.trials[1].state = State::kPruned;
  EXPECT_EQ(winner(results), 1);
  results.trials[0].state = State::kRunning;
  EXPECT_EQ(winner(results), std::nullopt);
  results.trials[1].state = State::kComplete;
  EXPECT_EQ(winner(results), 1);
}

RC_GTEST_PROP(Scores, SearchAndTheLeaderboardBothSeeTheMeanOfEachRunsBestOrLast, (bool best)) {
  const auto curve = rc::gen::nonEmpty(rc::gen::container<std::vector<double>>(rc::gen::element(0.0, 0.25, 0.5, 1.0)));
  std::vector<Run> runs;
  double sum = 0;
  for (int count = *rc::gen::inRange(1, 5); count > 0; --count) {
    const std::vector<double> accuracy = *curve;
    runs.push_back(run_of(State::kComplete, accuracy));
    sum += best ? std::ranges::max(accuracy) : accuracy.back();
  }
  const Objective& objective = best ? kBest : kLast;
  RC_ASSERT(values(runs, objective).back() == sum / runs.size());
  RC_ASSERT(summarize(runs, objective).value.value() == sum / runs.size());
}

}  // namespace
}  // namespace hfta::storage
