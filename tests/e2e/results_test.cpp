#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "tests/e2e/sweeps.h"

// The commands that read results. Their formats have finer tests in tests/tuner/report.
namespace hfta::e2e {
namespace {

// One database for all these tests, as starting the program is most of their time. None may change it.
class Results : public testing::Test {
 protected:
  static const Folder& folder() {
    static const Folder shared;
    if (shared.query("SELECT 1 FROM sweeps").empty()) {
      shared.sweep("name: old\nmethod: grid\ndata: {path: amounts.csv}\nparameters: {width: 4, epochs: 1}");
      shared.sweep(R"(
name: ../new one
method: grid
data: {path: classes.csv, test: 0.2}
metric: {name: val_accuracy, goal: maximize}
checkpoints: {keep: 1}
parameters: {width: 8, optimizer: sgd, lr: [0, 0.2, 1e30, 0.0001], epochs: 3})");
    }
    return shared;
  }

  static std::string refusal(const Arguments& arguments) {
    const Outcome outcome = folder().run(arguments);
    EXPECT_EQ(outcome.status, 2) << outcome.err;
    EXPECT_EQ(outcome.out, "");
    return outcome.err;
  }
};

TEST_F(Results, TheTableCsvAndJsonAgreeWithTheDatabase) {
  const double stored = std::stod(cell(folder(), "SELECT value FROM trials WHERE sweep = 2 AND trial = 1"));
  EXPECT_EQ(folder().succeed({"leaderboard", "-o", "out.csv"}).out, "");
  const std::vector<Row> rows = parse_csv(folder().read("out.csv"));
  ASSERT_EQ(rows.size(), 4U);
  EXPECT_EQ(rows[0].at("number"), "1");
  EXPECT_EQ(std::stod(rows[0].at("value")), stored);
  EXPECT_EQ(rows[3].at("state"), "DIVERGED");

  const auto trials = nlohmann::json::parse(
      folder().succeed({"leaderboard", "--json", "--filter", "lr>0", "--filter", "lr<1", "--sort", "lr"}).out);
  ASSERT_EQ(trials.size(), 2U);
  EXPECT_EQ(trials[0].at("number"), 3);
  EXPECT_EQ(trials[1].at("value"), stored);
  EXPECT_TRUE(trials[1].at("test").contains("test_accuracy"));

  EXPECT_THAT(folder().succeed({"leaderboard", "--top", "1", "../new one"}).out,
              AllOf(HasSubstr("... and 3 more"), HasSubstr("Winner: trial 1"), HasSubstr("test_accuracy")));
}

TEST_F(Results, ListAndShowFindSweepsAndTrials) {
  EXPECT_THAT(folder().succeed({"list"}).out, testing::ContainsRegex("\nold +grid +yes +1 +1 +val_loss"));
  const auto sweeps = nlohmann::json::parse(folder().succeed({"list", "--json"}).out);
  EXPECT_EQ(sweeps.at(1).at("name"), "../new one");
  EXPECT_EQ(sweeps.at(1).at("winner"), 1);

  EXPECT_THAT(folder().succeed({"show", "2"}).out, AllOf(HasSubstr("trial 2: DIVERGED"), HasSubstr("lr: 1e+30")));
  const auto trial = nlohmann::json::parse(folder().succeed({"show", "old", "--trial", "0", "--json"}).out);
  EXPECT_EQ(trial.at("runs").at(0).at("curves").at("val_loss"), nlohmann::json::array({trial.at("value")}));
}

TEST_F(Results, ExportWritesTheWinnerInTheCurrentFolderWhateverTheSweepsName) {
  EXPECT_THAT(folder().succeed({"export"}).err, HasSubstr("Wrote ___new_one-trial1.safetensors: trial 1, with"));
  const std::string bytes = folder().read("___new_one-trial1.safetensors");
  EXPECT_THAT(bytes, AllOf(HasSubstr("\"hidden0.weight\""), HasSubstr(R"([\"blue\",\"green\",\"red\"])"),
                           Not(HasSubstr("training/"))));
  EXPECT_EQ(folder().succeed({"export", "--trial", "1", "--output", "-"}).out, bytes);
}

TEST_F(Results, MistakesExitWithTwoAndSayWhatWouldWork) {
  EXPECT_THAT(refusal({"export", "0"}), AllOf(HasSubstr("keep: all"), HasSubstr("These trials have theirs: 1.")));
  EXPECT_THAT(refusal({"leaderboard", "hfta-tune.db"}), HasSubstr("Use --db hfta-tune.db"));
  EXPECT_THAT(refusal({"export", "--run", "1"}), HasSubstr("no run 1"));
  EXPECT_THAT(refusal({"leaderboard", "--top", "0"}), HasSubstr("--top: expected a whole number from 1"));
  EXPECT_THAT(refusal({"leaderboard", "--csv", "nowhere/out.csv"}), HasSubstr("there is no folder nowhere"));
}

TEST_F(Results, OutputNeverReplacesTheDataOrTheDatabase) {
  const std::string data = folder().read("amounts.csv");
  EXPECT_THAT(refusal({"leaderboard", "--csv", "./amounts.csv"}), HasSubstr("this is a sweep's data"));
  EXPECT_THAT(refusal({"export", "--output", "hfta-tune.db"}), HasSubstr("this is the database"));
  EXPECT_EQ(folder().read("amounts.csv"), data);
  EXPECT_EQ(cell(folder(), "SELECT count(*) FROM trials"), "5");
}

TEST(ResultFiles, OutputNeverReplacesAnotherDatabaseASweepFileOrCode) {
  const Folder other;
  other.sweep("method: grid\ndata: {path: classes.csv}\nparameters: {epochs: 1}");
  other.succeed({"run", "sweep.yaml", "--db", "second"});
  other.write("sweep.json", R"({"method": "grid", "parameters": {"lr": [0.1]}})");
  other.write("net.py", "import torch");
  std::filesystem::create_symlink("sweep.yaml", other.path() / "link.txt");
  std::vector<std::string> names = {"second", "second-wal", "sweep.yaml", "sweep.json", "link.txt", "net.py"};
  for (const std::string& name : other.files()) {
    if (name.starts_with("second.checkpoints/")) names.push_back(name);
  }
  for (const std::string& name : names) {
    const std::string before = other.read(name);
    const Outcome outcome = other.run({"leaderboard", "-o", name});
    EXPECT_EQ(outcome.status, 2) << name;
    EXPECT_THAT(outcome.err, HasSubstr("was left as it is"));
    EXPECT_TRUE(other.read(name) == before) << name;
  }

  other.succeed({"list", "-o", "out.json"});  // It has the key "method" too.
  std::filesystem::permissions(other.path() / "out.json", std::filesystem::perms{0600});
  other.succeed({"show", "-o", "out.json"});
  EXPECT_EQ(std::filesystem::status(other.path() / "out.json").permissions(), std::filesystem::perms{0600});
}

TEST(ResultFiles, AnOutputThatDoesNotFitLeavesTheOldFile) {
  const Folder other;
  other.sweep(
      "method: random\nrun_cap: 400\ndata: {path: classes.csv}\n"
      "parameters: {width: 1, lr: {min: 0.01, max: 0.1}, batch_size: 200, epochs: 1}");
  other.write("out.json", "earlier");
  // The limit leaves room for SQLite's index of 32 KiB.
  const Outcome outcome = Process(other.path(), {"leaderboard", "--json", "--output", "out.json"}, 40000).wait();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("out.json: cannot write it"));
  EXPECT_EQ(other.read("out.json"), "earlier");
  EXPECT_THAT(other.files(), Each(Not(HasSubstr("out.json."))));
}

}  // namespace
}  // namespace hfta::e2e
