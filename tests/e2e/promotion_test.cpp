#include <fmt/format.h>

#include "tests/e2e/sweeps.h"

namespace hfta::e2e {
namespace {

TEST(Promotion, TheWinnerOfHyperbandEqualsThatTrialTrainedStraightThrough) {
  const Folder folder;
  const std::string fixed = "width: 8, dropout: 0.2, optimizer: adam, schedule: cosine";
  folder.sweep(kClasses + fmt::format(R"(
method: hyperband
hyperband: {{max_epochs: 9}}
parameters: {{{}, lr: {{min: 0.001, max: 0.1}}, seed: {{min: 0, max: 1000}}}})",
                                      fixed),
               {"--kernels", "lanes"});
  // Brackets of 9, 5 and 3 trials: 6 stop at epoch 1, 2 + 4 at epoch 3, and 1 + 1 + 3 reach the end.
  EXPECT_THAT(column(folder.query("SELECT count(*) || state || epochs AS n FROM trials GROUP BY epochs, state"), "n"),
              ElementsAre("6PRUNED1", "6PRUNED3", "5COMPLETE9"));
  const std::string first_rung =
      "SELECT {}(value) FROM metrics WHERE name = 'val_accuracy' AND epoch = 1 AND trial IN "
      "(SELECT trial FROM trials WHERE trial < 9 AND epochs {} 1)";
  EXPECT_GE(std::stod(cell(folder, fmt::format(fmt::runtime(first_rung), "min", ">"))),
            std::stod(cell(folder, fmt::format(fmt::runtime(first_rung), "max", "="))));

  // The winner may never have been promoted, so the one that passed both rungs is checked too.
  const std::string promoted = cell(folder, "SELECT trial FROM members GROUP BY trial HAVING count(*) >= 3");
  int sweep = 1;
  for (const std::string& number : {folder.leaderboard()[0].at("number"), promoted}) {
    const auto param = [&](const char* name) {
      return cell(folder,
                  fmt::format("SELECT value FROM params WHERE sweep = 1 AND trial = {} AND name = '{}'", number, name));
    };
    folder.sweep(
        kClasses + fmt::format("name: straight{}\nmethod: grid\nparameters: {{{}, lr: {}, seed: {}, epochs: 9}}",
                               ++sweep, fixed, param("lr"), param("seed")),
        {"--kernels", "lanes"});
    const std::string curves = "SELECT name, epoch, value FROM metrics WHERE ";
    EXPECT_TRUE(same_rows(folder.query(curves + fmt::format("sweep = 1 AND trial = {}", number)),
                          folder.query(curves + fmt::format("sweep = {}", sweep))));
  }
}

TEST(Promotion, TrialsThatEarlyTerminateStopsLeaveTheirRoomToOthers) {
  const Folder folder;
  const Outcome outcome = folder.sweep(kClasses + R"(
method: random
run_cap: 48
early_terminate: {type: hyperband, min_iter: 2}
parameters: {width: 8, lr: {min: 0.0001, max: 0.02}, seed: {min: 0, max: 1000}, epochs: 5})",
                                       {"--width", "4"});  // Every machine has four lanes.
  const int complete = std::stoi(cell(folder, "SELECT count(*) FROM trials WHERE state = 'COMPLETE' AND epochs = 5"));
  const int pruned = std::stoi(cell(folder, "SELECT count(*) FROM trials WHERE state = 'PRUNED' AND epochs = 2"));
  EXPECT_EQ(complete + pruned, 48);
  EXPECT_GT(pruned, complete);
  EXPECT_EQ(cell(folder, "SELECT count(DISTINCT array) FROM members WHERE epochs = 5"),
            std::to_string((complete + 3) / 4));
  EXPECT_THAT(outcome.err, HasSubstr(fmt::format("Trained {} epochs", 5 * complete + 2 * pruned))) << "none twice";
}

TEST(Promotion, ATrialThatWasPrunedIsNotTheBestSoFarWhileThoseThatBeatItGoOn) {
  const Folder folder;
  folder.write("sweep.yaml", R"(
method: grid
time_limit: 0.5
data: {path: classes.csv, test: 0.1}
early_terminate: {type: hyperband, max_iter: 1000000000, s: 1, eta: 500000000}
parameters: {width: 8, lr: [0, 0.001, 0.01], epochs: 1000000000})");
  Outcome outcome;
  for (int runs = 0; runs < 20 && cell(folder, "SELECT max(epochs) > 2 FROM trials") != "1"; ++runs) {
    outcome = folder.succeed({"run", "sweep.yaml"});
  }
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM trials WHERE state = 'PRUNED'"), "2");
  EXPECT_THAT(outcome.out, HasSubstr("no winner yet"));
  EXPECT_THAT(outcome.err, HasSubstr("Trial 2 leads"));
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM test_metrics"), "0");
}

const std::string kDeep = kClasses + R"(
method: hyperband
hyperband: {max_epochs: 27}
steps_per_epoch: 20
checkpoints: {keep: 2, interval: 0.01}
parameters: {width: 8, lr: {min: 0.001, max: 0.05}, seed: {min: 0, max: 1000}})";

TEST(DiskUse, OnlyLiveTrialsAndTheBestFewKeepCheckpoints) {
  const Folder folder;
  folder.write("sweep.yaml", kDeep);
  Process process(folder.path(), {"run", "sweep.yaml"});
  const std::string kept =
      "SELECT count(*) FROM runs JOIN trials t USING (sweep, trial) "
      "WHERE checkpoint IS NOT NULL AND t.state NOT IN ('RUNNING', 'WAITING')";
  EXPECT_FALSE(process.run_until([&] { return std::stoi("0" + cell(folder, kept)) > 2; }));
  ASSERT_EQ(process.wait().status, 0);

  const std::vector<Row> rows = folder.leaderboard();
  EXPECT_THAT(checkpoint_files(folder),
              testing::UnorderedElementsAre(fmt::format("trial{}-run0-step540.safetensors", rows[0].at("number")),
                                            fmt::format("trial{}-run0-step540.safetensors", rows[1].at("number"))));
}

TEST(DiskUse, AFullDiskIsAClearErrorAndTheLastCheckpointsStillLoad) {
  const Folder unbroken;
  unbroken.sweep(kDeep);
  const Folder folder;
  folder.write("sweep.yaml", kDeep);
  // First the database's log runs out of room.
  Outcome outcome = Process(folder.path(), {"run", "sweep.yaml", "--set", "checkpoints.interval=0"}, 600'000).wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("hfta-tune.db"), HasSubstr("free some space")));
  EXPECT_TRUE(is_under_way(folder));

  outcome = folder.succeed({"resume", "--set", "checkpoints.interval=30"});
  EXPECT_THAT(outcome.err, Not(HasSubstr("warning")));
  EXPECT_TRUE(same_rows(stored_results(folder), stored_results(unbroken)));
  EXPECT_EQ(checkpoint_files(folder), stored_checkpoints(folder));
}

TEST(DiskUse, NoRoomForACheckpointIsAClearErrorAndNoTrialsFault) {
  const Folder folder;
  folder.write("sweep.yaml", kClasses + "method: grid\nparameters: {width: 400, lr: [0.001, 0.002], epochs: 1}");
  const Outcome outcome = Process(folder.path(), {"run", "sweep.yaml"}, 400'000).wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr(".safetensors"));
  EXPECT_TRUE(checkpoint_files(folder).empty());
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM trials WHERE state IN ('WAITING', 'RUNNING')"), "2");
  folder.succeed({"resume"});
  EXPECT_EQ(checkpoint_files(folder).size(), 2);
}

}  // namespace
}  // namespace hfta::e2e
