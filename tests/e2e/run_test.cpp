#include <fmt/format.h>

#include <cmath>
#include <set>

#include "tests/e2e/sweeps.h"

namespace hfta::e2e {
namespace {

TEST(Run, AGridAtWidthFiveTrainsEachOfItsTwelvePointsOnce) {
  const Folder folder;
  const Outcome outcome = folder.sweep(kClasses + R"(
method: grid
parameters: {width: 8, lr: [0.003, 0.01, 0.03], weight_decay: [0, 0.001], seed: [1, 2], epochs: 10})",
                                       {"--width", "5"});
  const std::vector<Row> rows = folder.leaderboard();
  std::set<std::vector<std::string>> points;
  for (const Row& row : rows)
    points.insert({row.at("params_lr"), row.at("params_weight_decay"), row.at("params_seed")});
  ASSERT_EQ(rows.size(), 12);
  EXPECT_EQ(points.size(), 12);
  EXPECT_THAT(column(rows, "state"), Each("COMPLETE"));
  EXPECT_GE(std::stod(rows[0].at("value")), 0.8);
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM metrics"), std::to_string(12 * 10 * 3));
  EXPECT_EQ(cell(folder, "SELECT max(slot) < 5 AND max(slot) > 1 AND count(*) = 12 FROM members"), "1");
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("COMPLETE"), Not(HasSubstr("Trained"))));
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("Trained 120 epochs"), Not(HasSubstr("\r")), Not(HasSubstr("unfused"))));
}

TEST(Run, ASmallSpaceEndsEarlyWithANotice) {
  const Folder folder;
  const Outcome outcome = folder.sweep(kClasses + R"(
method: random
run_cap: 10
parameters: {width: [4, 8], batch_size: [16, 1000], epochs: 1})");
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM trials WHERE state = 'COMPLETE'"), "4");
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM arrays"), "4") << "each shape needs an array of its own";
  EXPECT_THAT(outcome.err, HasSubstr("only 4 possible configurations"));
}

TEST(Run, ADivergedTrialIsMarkedAndLastInEitherOrderAndForEitherGoal) {
  const Folder folder;
  for (const char* rates : {"[1e30, 0.01]", "[0.01, 1e30]"}) {
    for (const char* metric : {"{name: val_accuracy, goal: maximize}", "{name: val_loss, goal: minimize}"}) {
      std::filesystem::remove(folder.path() / "hfta-tune.db");
      const Outcome outcome = folder.sweep(
          fmt::format("{{method: grid, data: {{path: classes.csv}}, metric: {}, parameters: {{lr: {}, epochs: 3}}}}",
                      metric, rates));
      EXPECT_LT(outcome.out.rfind("COMPLETE"), outcome.out.rfind("DIVERGED")) << outcome.out;
      const auto rows = folder.query(
          "SELECT state, epochs FROM trials JOIN params USING (sweep, trial) WHERE name = 'lr' ORDER BY params.value");
      EXPECT_THAT(column(rows, "state"), ElementsAre("COMPLETE", "DIVERGED"));
      EXPECT_THAT(column(rows, "epochs"), ElementsAre("3", "1"));
      EXPECT_EQ(stored_checkpoints(folder).size(), 1);
    }
  }
}

TEST(Run, IfAllDivergeNoneIsPromotedAndThereIsNoWinner) {
  const Folder folder;
  folder.write("sweep.yaml", kClasses + R"(
method: hyperband
hyperband: {max_epochs: 9}
parameters: {lr: {min: 1e30, max: 1e31}})");
  const Outcome outcome = folder.run({"run", "sweep.yaml"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("no winner"));
  EXPECT_EQ(cell(folder, "SELECT group_concat(DISTINCT state || epochs) FROM trials"), "DIVERGED1");
  EXPECT_EQ(cell(folder, "SELECT count(value) FROM metrics WHERE name = 'val_accuracy'"), "0") << "all are NaN";
  EXPECT_TRUE(checkpoint_files(folder).empty());
}

TEST(Run, OneSeedGivesTheSameResultsUnderAnyNameWidthAndThreadCount) {
  const Folder folder;
  const std::string yaml = kClasses + R"(
method: hyperband
hyperband: {max_epochs: 9}
seed: 5
parameters: {width: 8, dropout: {min: 0.1, max: 0.5}, lr: {min: 0.001, max: 0.05}, seed: {min: 0, max: 1000}})";
  folder.sweep(yaml, {"--kernels", "lanes", "--width", "1", "--threads", "1"});
  folder.sweep(yaml, {"--kernels", "lanes", "--width", "8", "--threads", "3", "--set", "name=other"});
  EXPECT_TRUE(same_rows(stored_results(folder, 2), stored_results(folder, 1)));
  EXPECT_EQ(cell(folder, "SELECT max(slot) FROM members WHERE sweep = 1"), "0");
  EXPECT_THAT(cell(folder, "SELECT max(slot) FROM members WHERE sweep = 2"), testing::AnyOf("7", "3"))
      << "a full pack, on a machine with eight lanes or with four";
}

TEST(Run, InOneClippedArrayARateOfZeroNeverMovesAndAHugeOneHarmsNoOther) {
  const Folder folder;
  const std::string yaml =
      kClasses + "method: grid\nparameters: {width: 8, lr: [0, 0.01, 1e30], clip_norm: 0.5, epochs: 4}";
  folder.sweep(yaml, {"--kernels", "lanes"});
  folder.sweep(yaml, {"--kernels", "lanes", "--set", "name=alone", "--set", "parameters.lr=0.01"});
  const auto curves = [&](int sweep, double lr) {
    return folder.query(
        fmt::format("SELECT m.name, epoch, m.value FROM metrics m JOIN params p USING (sweep, trial) "
                    "WHERE sweep = {} AND p.name = 'lr' AND p.value = {} AND m.name != 'train_loss' ORDER BY 1, 2",
                    sweep, lr));
  };
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM arrays WHERE sweep = 1"), "1");
  EXPECT_TRUE(same_rows(curves(1, 0.01), curves(2, 0.01)));
  const std::vector<std::string> still = column(curves(1, 0), "value");
  EXPECT_EQ(still.size(), 8);
  EXPECT_EQ(std::set(still.begin(), still.end()).size(), 2) << "one accuracy and one loss";
}

TEST(Run, OnlyTheWinnerIsTestedAndItsTestScoreDoesNotRank) {
  const Folder folder;
  const Outcome outcome = folder.sweep(R"(
method: random
run_cap: 48
data: {path: classes.csv, validation: 0.05, test: 0.4}
metric: {name: val_accuracy, goal: maximize}
checkpoints: {keep: 0}
parameters: {width: 8, lr: {min: 0.001, max: 0.05}, seed: {min: 0, max: 1000}, epochs: 3})");
  const std::vector<Row> rows = folder.leaderboard();
  EXPECT_TRUE(std::ranges::is_sorted(rows, std::greater(), [](const Row& row) { return std::stod(row.at("value")); }));
  EXPECT_EQ(cell(folder, "SELECT group_concat(DISTINCT trial) FROM test_metrics"), rows[0].at("number"));
  const double score = std::stod(cell(folder, "SELECT value FROM test_metrics WHERE name = 'test_accuracy'"));
  EXPECT_NEAR(score * 96, std::round(score * 96), 1e-9) << "it is a count of the 96 test rows";
  EXPECT_LT(score, std::stod(rows[0].at("value"))) << "12 validation rows flatter the best of 48 trials";
  EXPECT_THAT(outcome.out, HasSubstr("test_accuracy"));
}

TEST(Run, RegressionScoresAreInTheTargetsOwnUnits) {
  const Folder folder;
  folder.sweep(R"(
method: grid
data: {path: amounts.csv}
metric: {name: val_rmse, goal: minimize}
parameters: {width: 16, lr: [0, 0.02], epochs: 20})");
  const std::vector<Row> rows = folder.leaderboard();
  // The noise has a deviation of 10, and the target one near 100.
  EXPECT_NEAR(std::stod(rows[0].at("value")), 20, 12);
  EXPECT_NEAR(std::stod(rows[1].at("value")), 105, 35);
  EXPECT_NEAR(std::stod(rows[1].at("val_mae")) / std::stod(rows[1].at("value")), 0.8, 0.1);
}

TEST(Run, FoldsAndRepeatsAreFusedRunsWhoseMeanRanks) {
  const Folder folder;
  folder.sweep(R"(
method: grid
data: {path: classes.csv, folds: 3, test: 0.1}
metric: {name: val_loss, goal: minimize}
repeats: 2
steps_per_epoch: 7
parameters: {width: 8, lr: [0.003, 0.01, 0.03], epochs: 2})",
               {"--width", "4"});
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM runs WHERE state = 'COMPLETE' AND steps = 14"), "18");
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM arrays"), "6") << "each fold's six runs need two";
  EXPECT_EQ(cell(folder, "SELECT count(DISTINCT value) FROM metrics WHERE name = 'val_loss' AND epoch = 2"), "18");
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM test_metrics WHERE name = 'test_loss'"), "6");
  for (const Row& row : folder.leaderboard()) {
    const std::string sql = "SELECT avg(value) FROM metrics WHERE name = 'val_loss' AND epoch = 2 AND trial = ";
    EXPECT_NEAR(std::stod(row.at("value")), std::stod(cell(folder, sql + row.at("number"))), 1e-14);
  }
}

TEST(Run, PatienceEndsARunAndItsBestEpochGivesTheScoreAndTheKeptWeights) {
  const Folder folder;
  const std::string yaml = R"(
method: grid
data: {path: classes.csv, test: 0.2}
metric: {name: val_loss, goal: minimize, summary: best}
patience: 4
parameters: {width: 32, lr: 0.05, epochs: 500})";
  folder.sweep(yaml, {"--kernels", "lanes"});
  const Row best = folder.query("SELECT epoch, value FROM metrics WHERE name = 'val_loss' ORDER BY value")[0];
  EXPECT_EQ(folder.query("SELECT state, epochs, value FROM trials")[0],
            (Row{{"state", "COMPLETE"},
                 {"epochs", std::to_string(std::stoi(best.at("epoch")) + 4)},
                 {"value", best.at("value")}}));

  // The test score comes from the kept weights, which a run that ends at that epoch must also have.
  folder.sweep(yaml, {"--kernels", "lanes", "--set", "name=short", "--set", "metric.summary=last", "--set",
                      "parameters.epochs=" + best.at("epoch")});
  const auto losses = column(folder.query("SELECT value FROM test_metrics WHERE name = 'test_loss'"), "value");
  EXPECT_THAT(losses, ElementsAre(losses.at(1), losses.at(0)));
}

// No allocator has 16 petabytes.
const std::string kOneTooWide =
    kClasses + "method: grid\nparameters: {width: [8, 1000000000000000], lr: [0.01, 0.02], epochs: 2}\n";

TEST(Run, ATrialThatIsTooWideFailsAloneWithItsReason) {
  const Folder folder;
  const Outcome outcome = folder.sweep(kOneTooWide);
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM trials WHERE state = 'COMPLETE'"), "2");
  EXPECT_THAT(column(folder.query("SELECT failure FROM runs WHERE state = 'FAIL'"), "failure"),
              ElementsAre(HasSubstr("memory"), HasSubstr("memory")));
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("failed"), HasSubstr("memory"), Not(HasSubstr("frame #")), Not(HasSubstr("unfused"))));
}

TEST(Run, OnFailureStopEndsWithStatusOneAndResumeGoesOn) {
  const Folder folder;
  folder.write("sweep.yaml", kOneTooWide + "on_failure: stop\nround_size: 1");
  const Outcome outcome = folder.run({"run", "sweep.yaml"});
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("on_failure is stop"));
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM trials WHERE state = 'FAIL'"), "1");
  folder.succeed({"resume", "--set", "on_failure=continue"});
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM trials WHERE state IN ('FAIL', 'COMPLETE')"), "4");
}

TEST(Run, ATargetEndsTheSweepAfterItsRound) {
  const Folder folder;
  const Outcome outcome = folder.sweep(R"(
method: random
round_size: 4
data: {path: classes.csv}
metric: {name: val_accuracy, goal: maximize, target: 0.6}
parameters: {width: 8, lr: {min: 0.02, max: 0.05}, epochs: 8})");
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM trials"), "4");
  EXPECT_THAT(outcome.err, HasSubstr("target is reached"));
}

}  // namespace
}  // namespace hfta::e2e
