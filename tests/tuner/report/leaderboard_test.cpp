#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "tests/tuner/base/scratch_folder.h"
#include "tuner/base/error.h"
#include "tuner/base/text_table.h"
#include "tuner/report/formats.h"
#include "tuner/report/text.h"

namespace hfta::tuner {
namespace {

using search::State;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

storage::Results no_trials(int64_t repeats = 1) {
  return {.sweep = {.name = "demo",
                    .objective = {.metric = "val_accuracy", .goal = search::Goal::kMaximize},
                    .metrics = {"val_loss", "val_accuracy"},
                    .repeats = repeats,
                    .preprocessing = {"{}"},
                    .finished = true}};
}

// Each run's loss is one less its accuracy.
void add_trial(storage::Results& results, State state, search::Params params,
               const std::vector<std::vector<double>>& accuracies) {
  std::vector<storage::Run> runs;
  for (const std::vector<double>& curve : accuracies) {
    storage::Run run{.state = state == State::kPruned ? State::kRunning : state};
    for (const double accuracy : curve) {
      run.curves["val_accuracy"].push_back(accuracy);
      run.curves["val_loss"].push_back(1 - accuracy);
    }
    if (state == State::kFail) run.failure = "out of \x1b[31m memory\nat line 2";
    runs.push_back(run);
  }
  results.trials.push_back({.number = std::ssize(results.trials),
                            .params = std::move(params),
                            .state = state,
                            .max_epochs = 2,
                            .scores = storage::scores(runs, results.sweep.objective)});
  results.runs.push_back(runs);
}

// Trial 0 was once the winner, and its test score is better than that of trial 2, which is now.
storage::Results every_state() {
  storage::Results results = no_trials();
  const auto params = [](double lr, const std::string& optimizer) {
    search::Params result = {{"lr", lr}, {"optimizer", optimizer}, {"width", int64_t{64}}};
    if (optimizer == "sgd") result["momentum"] = 0.9;
    return result;
  };
  add_trial(results, State::kComplete, params(0.01, "sgd"), {{0.25, 0.5}});
  add_trial(results, State::kDiverged, params(1e30, "adam"), {{0.125}});
  add_trial(results, State::kComplete, params(0.0012345678912, "adam"), {{0.875, 0.75}});
  add_trial(results, State::kPruned, params(0.1, "sgd"), {{1}});
  add_trial(results, State::kFail, params(0.5, "sgd"), {{}});
  results.runs[0][0].test = {{"test_accuracy", 0.99}};
  results.runs[2][0].test = {{"test_accuracy", 0.625}};
  return results;
}

std::string csv_of(const storage::Results& results) {
  const Leaderboard leaderboard(results);
  return leaderboard_csv(leaderboard, select(leaderboard, {}));
}

nlohmann::json json_of(const storage::Results& results) {
  const Leaderboard leaderboard(results);
  return nlohmann::json::parse(leaderboard_json(leaderboard, select(leaderboard, {})));
}

std::vector<int64_t> numbers_selected(const Query& query) {
  const storage::Results results = every_state();
  const Leaderboard leaderboard(results);
  std::vector<int64_t> numbers;
  for (const Standing* standing : select(leaderboard, query).standings) numbers.push_back(standing->trial->number);
  return numbers;
}

TEST(LeaderboardCsv, HasThePromisedColumnsAndTellsDivergedFromMissing) {
  EXPECT_EQ(csv_of(every_state()),
            "rank,number,state,value,epochs,val_loss,params_lr,params_momentum,params_optimizer,params_width\n"
            "1,2,COMPLETE,0.75,2,0.25,0.0012345678912,,adam,64\n"
            "2,0,COMPLETE,0.5,2,0.5,0.01,0.9,sgd,64\n"
            "3,3,PRUNED,1,1,0,0.1,0.9,sgd,64\n"
            "4,1,DIVERGED,NaN,1,0.875,1e+30,,adam,64\n"
            "5,4,FAIL,,0,,0.5,0.9,sgd,64\n");
  EXPECT_EQ(csv_of(no_trials()), "rank,number,state,value,epochs,val_loss\n");
}

TEST(LeaderboardCsv, TextIsQuotedAndNeverAFormula) {
  storage::Results results = no_trials();
  add_trial(results, State::kWaiting,
            {{"a", std::string("=1+1")}, {"b", std::string("x,\"y\"")}, {"c", -1.5}, {"d", search::Composite{"[1,2]"}}},
            {{}});
  EXPECT_THAT(csv_of(results), testing::EndsWith("WAITING,,0,,'=1+1,\"x,\"\"y\"\"\",-1.5,\"[1,2]\"\n"));
}

TEST(LeaderboardCsv, ATextThatIsOnlySignsOrASignedNumberStaysAsItIs) {
  for (const std::string text : {"-1", "+0.5", "-1e-05", "-5%", "+", "-", "++", "+/-", "=", "@"})
    EXPECT_EQ(csv_cell(text), text);
  EXPECT_EQ(csv_cell(std::string("-1,5")), "\"-1,5\"");
  for (const std::string text : {"-1+1", "+A1", "-E1", "-inf", "=1", "@1", "--1"})
    EXPECT_EQ(csv_cell(text), "'" + text);
  EXPECT_EQ(csv_cell(std::string("\t=1")), "\"'\t=1\"");
  EXPECT_EQ(csv_cell(std::string("\ta")), "\"\ta\"");
}

TEST(Printable, KeepsLettersAndWritesOutControlsAndBrokenBytes) {
  EXPECT_EQ(printable("é ± 語 😀\tx\n"), "é ± 語 😀 x ");
  EXPECT_EQ(printable_lines("\x1b[m\r\n\x7f|\xc2\x9b|\x9b|\xe8\x1b\x80|\xc3"),
            "\\x1b[m\\x0d\n\\x7f|\\xc2\\x9b|\\x9b|\\xe8\\x1b\\x80|\\xc3");
}

RC_GTEST_PROP(Leaderboard, EveryFiniteNumberReadsBackExactly, ()) {
  const auto value = std::bit_cast<double>(*rc::gen::resize(100, rc::gen::arbitrary<uint64_t>()));
  RC_PRE(std::isfinite(value));
  storage::Results results = no_trials();
  add_trial(results, State::kComplete, {{"lr", value}}, {{value}});
  const std::string csv = csv_of(results);
  RC_ASSERT(std::strtod(&csv[csv.find("COMPLETE,") + 9], nullptr) == value);
  RC_ASSERT(std::strtod(&csv[csv.rfind(',') + 1], nullptr) == value);
  RC_ASSERT(json_of(results)[0].at("value").get<double>() == value);
}

TEST(LeaderboardJson, OnlyTheWinnerHasATestScore) {
  const nlohmann::json trials = json_of(every_state());
  EXPECT_EQ(trials[0], nlohmann::json::parse(R"({"rank": 1, "number": 2, "state": "COMPLETE", "value": 0.75,
      "epochs": 2, "metrics": {"val_accuracy": 0.75, "val_loss": 0.25}, "test": {"test_accuracy": 0.625},
      "params": {"lr": 0.0012345678912, "optimizer": "adam", "width": 64}})"));
  EXPECT_FALSE(trials[1].contains("test"));
  EXPECT_EQ(trials[3].at("value"), "NaN");
  EXPECT_TRUE(trials[4].at("value").is_null());
  EXPECT_EQ(json_of(no_trials()), nlohmann::json::array());
}

TEST(LeaderboardText, ShowsWhatVariesAndTheWinnersTestScoreApart) {
  EXPECT_EQ(leaderboard_text(every_state(), 4),
            "demo: 5 trials (2 complete, 1 pruned, 1 diverged, 1 failed), ranked by highest val_accuracy at the last "
            "epoch\n\n"
            "rank  number  state     val_accuracy  epochs  val_loss        lr  optimizer\n"
            "   1       2  COMPLETE        0.7500       2    0.2500  0.001235  adam\n"
            "   2       0  COMPLETE        0.5000       2    0.5000      0.01  sgd\n"
            "   3       3  PRUNED          1.0000       1    0.0000       0.1  sgd\n"
            "   4       1  DIVERGED           NaN       1    0.8750     1e+30  adam\n"
            "... and 1 more\n\n"
            "Trial 4 failed: out of \\x1b[31m memory\n"
            "Winner: trial 2, val_accuracy 0.7500\n"
            "  parameters: {lr: 0.0012345678912, optimizer: adam, width: 64}\n"
            "  on the test rows, which no ranking uses: test_accuracy 0.6250\n");
}

TEST(LeaderboardText, ADivergedTrialIsNoWinner) {
  storage::Results results = no_trials();
  add_trial(results, State::kDiverged, {}, {{0.9}});
  EXPECT_THAT(leaderboard_text(results), HasSubstr("There is no winner: every trial diverged or failed."));
  EXPECT_THAT(message_of<InputError>([&] { (void)Leaderboard(results).standing(std::nullopt); }), HasSubstr("trial=N"));
}

TEST(Leaderboard, SeveralRunsShowTheirSpread) {
  storage::Results results = no_trials(3);
  add_trial(results, State::kComplete, {}, {{0, 0.25}, {0, 0.5}, {0, 0.75}});
  EXPECT_EQ(csv_of(results), "rank,number,state,value,epochs,value_std,val_loss\n1,0,COMPLETE,0.5,2,0.25,0.5\n");
  EXPECT_THAT(leaderboard_text(results), HasSubstr("0.5000 ± 0.2500 (mean and standard deviation of 3 runs)"));
}

TEST(Leaderboard, TheBestEpochIsNamed) {
  storage::Results results = no_trials();
  results.sweep.objective.best_epoch = true;
  add_trial(results, State::kComplete, {}, {{0.75, 0.5}});
  EXPECT_EQ(csv_of(results), "rank,number,state,value,epochs,best_epoch,val_loss\n1,0,COMPLETE,0.75,2,1,0.25\n");
  const Leaderboard leaderboard(results);
  EXPECT_THAT(trial_text(leaderboard, leaderboard.standing(0)),
              testing::EndsWith("epoch  val_loss  val_accuracy\n"
                                "    1    0.2500        0.7500  best\n"
                                "    2    0.5000        0.5000\n"));
}

TEST(TrialText, SaysWhyATrialEnded) {
  const storage::Results results = every_state();
  const Leaderboard leaderboard(results);
  const auto text = [&](int64_t number) { return trial_text(leaderboard, leaderboard.standing(number)); };
  EXPECT_THAT(text(0), testing::AllOf(Not(HasSubstr("reason")), Not(HasSubstr("test_accuracy"))));
  EXPECT_THAT(text(1), HasSubstr("reason: its loss was not finite after epoch 1"));
  EXPECT_THAT(text(3), HasSubstr("PRUNED after 1 of 2 epochs, rank 3 of 5\n  reason: the search stopped it"));
  EXPECT_THAT(text(4), HasSubstr("reason: out of \\x1b[31m memory\n    at line 2"));
  EXPECT_THAT(message_of<InputError>([&] { return text(5); }), HasSubstr("numbered from 0 to 4"));
}

TEST(Query, SortsBestOrLowestFirstWithMissingValuesLast) {
  EXPECT_THAT(numbers_selected({.sort = "lr"}), ElementsAre(2, 0, 3, 4, 1));
  EXPECT_THAT(numbers_selected({.sort = "params_lr:desc", .top = 2}), ElementsAre(1, 4));
  EXPECT_THAT(numbers_selected({.sort = "val_accuracy"}), ElementsAre(3, 2, 0, 1, 4));
  EXPECT_THAT(numbers_selected({.sort = "value:asc"}), ElementsAre(0, 2, 3, 1, 4));
  EXPECT_THAT(numbers_selected({.sort = "optimizer:desc"}), ElementsAre(0, 3, 4, 2, 1));
}

TEST(Query, FiltersCompareNumbersAsNumbers) {
  EXPECT_THAT(numbers_selected({.filters = {"lr<1e-2"}}), ElementsAre(2));
  EXPECT_THAT(numbers_selected({.filters = {"lr <= 0.01"}}), ElementsAre(2, 0));
  EXPECT_THAT(numbers_selected({.filters = {"value>0.5"}}), ElementsAre(2, 3));
  EXPECT_THAT(numbers_selected({.filters = {"value>=0.5", "optimizer=sgd", "width==64.0"}}), ElementsAre(0, 3));
  EXPECT_THAT(numbers_selected({.filters = {"state=pruned,FAIL"}}), ElementsAre(3, 4));
  EXPECT_THAT(numbers_selected({.filters = {"momentum!=0.9"}}), ElementsAre(2, 1));
  EXPECT_THAT(numbers_selected({.filters = {"state=RUNNING"}}), IsEmpty());
}

TEST(Query, MistakesAreNotTakenForEmptyAnswers) {
  const auto refusal = [](const Query& query) {
    return message_of<InputError>([&] { return numbers_selected(query); });
  };
  EXPECT_THAT(refusal({.sort = "momentun"}), HasSubstr("Did you mean \"momentum\"?"));
  EXPECT_THAT(refusal({.sort = "test_accuracy"}), HasSubstr("there is no column"));
  EXPECT_THAT(refusal({.sort = "lr:up"}), HasSubstr("COLUMN:desc"));
  EXPECT_THAT(refusal({.filters = {"lr"}}), HasSubstr("Put it in quotes"));
  EXPECT_THAT(refusal({.filters = {"lr<small"}}), HasSubstr("expected a number"));
  EXPECT_THAT(refusal({.filters = {"lr<0,5"}}), HasSubstr("needs one number"));
  EXPECT_THAT(refusal({.filters = {"optimizer=adm"}}), HasSubstr("Did you mean \"adam\"?"));
}

}  // namespace
}  // namespace hfta::tuner
