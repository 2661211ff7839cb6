#include <nlohmann/json.hpp>
#include <sstream>

#include "tests/e2e/sweeps.h"

namespace hfta::e2e {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

const std::string kRandom =
    kClasses + "method: random\nrun_cap: 5\nparameters: {width: 8, lr: {min: 0, max: 0.1}, epochs: 2}";

TEST(CommandLine, BadInputExitsWithTwoNamesTheCauseAndWritesNothing) {
  const Folder folder;
  folder.write("good.yaml", kRandom);
  folder.write("typo.yaml", kClasses + "method: grid\nparameters: {weight_decy: [0, 1]}");
  const std::vector<std::string> before = folder.files();
  const std::vector<std::pair<Arguments, std::string>> cases = {
      {{"run", "typo.yaml"}, "typo.yaml:4"},
      {{"run", "good.yaml", "--set", "data.target=labl"}, "label"},
      {{"run", "good.yaml", "--set", "data.path=amounts.csv"}, "val_accuracy"},
      {{"run", "good.yaml", "--device", "cuda:99"}, "--device cuda:99"},
      {{"run", "good.yaml", "--width", "0"}, "--width"},
      {{"run", "good.yaml", "--kernel", "lanes"}, "hfta-tune run --help"},
      {{"resume"}, "no such database"},
      {{"resum"}, "Did you mean \"resume\"?"},
      {{}, "leaderboard"}};
  for (const auto& [arguments, cause] : cases) {
    const Outcome outcome = folder.run(arguments);
    EXPECT_EQ(outcome.status, 2) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_EQ(outcome.out, "");
  }
  EXPECT_EQ(folder.files(), before);
}

TEST(CommandLine, AForeignDatabaseIsRefusedAndUntouched) {
  const Folder folder;
  folder.sweep(kRandom, {"--db", "newer.db"});
  (void)folder.query("PRAGMA user_version = 9", "newer.db");
  folder.write("other.db", "");
  (void)folder.query("CREATE TABLE studies (name)", "other.db");
  const std::vector<std::string> files = folder.files();
  for (const auto& [name, cause] : {std::pair{"newer.db", "version 9, and this hfta-tune reads versions up to 4"},
                                    {"other.db", "another program's"},
                                    {"classes.csv", "not an SQLite file"}}) {
    const std::string before = folder.read(name);
    const Outcome outcome = folder.run({"run", "sweep.yaml", "--db", name});
    EXPECT_EQ(outcome.status, 2);
    EXPECT_THAT(outcome.err, HasSubstr(cause));
    EXPECT_TRUE(folder.read(name) == before) << name;
  }
  EXPECT_EQ(folder.files(), files);
}

TEST(Plan, GivesHyperbandsBracketsAndWritesNothing) {
  const Folder folder;
  folder.write("sweep.yaml", kClasses + R"(
method: hyperband
hyperband: {max_epochs: 81, eta: 3}
parameters: {width: [4, 8], depth: 1, lr: {min: 0.001, max: 0.1}})");
  const std::vector<std::string> before = folder.files();
  const json plan = json::parse(folder.succeed({"plan", "sweep.yaml", "--json"}).out);
  std::vector<int> starters;
  for (const json& bracket : plan["brackets"]) starters.push_back(bracket[0]["trials"]);
  EXPECT_THAT(starters, ElementsAre(81, 34, 15, 8, 5));
  EXPECT_EQ(plan["brackets"][3], json::parse(R"([{"trials": 8, "epochs": 27}, {"trials": 2, "epochs": 81}])"));
  EXPECT_EQ(plan["trials"], 143);
  EXPECT_EQ(plan["epochs"], 297 + 276 + 279 + 324 + 405);  // A promoted trial does not start again.
  int runs = 0;
  for (const json& array : plan["arrays"]) {
    runs += array["width"].get<int>();
    EXPECT_THAT(array["weights_per_trial"].get<int>(), testing::AnyOf(5 * 4 + 5 * 3, 5 * 8 + 9 * 3));
  }
  EXPECT_EQ(runs, 143);
  EXPECT_GT(plan["memory_bytes"], 0);
  EXPECT_THAT(folder.succeed({"plan", "sweep.yaml"}).out, HasSubstr("8 to epoch 27, 2 to epoch 81"));
  EXPECT_EQ(folder.files(), before);
}

TEST(Plan, AVastGridIsRefusedAtOnceOrSampledUnderARunCap) {
  const Folder folder;
  folder.write("sweep.yaml", kClasses + R"(
method: grid
parameters:
  lr: {min: 0.0001, max: 1, step: 0.0001}
  weight_decay: {min: 0.0001, max: 1, step: 0.0001}
  seed: {min: 1, max: 10000, step: 1}
  width: 4
  epochs: 1)");
  const Outcome refused = folder.run({"run", "sweep.yaml"});
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("run_cap"));
  folder.succeed({"run", "sweep.yaml", "--set", "run_cap=9"});
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM trials WHERE state = 'COMPLETE'"), "9");
}

TEST(Sample, PrintsTheConfigurationsThatRunTrains) {
  const Folder folder;
  folder.sweep(kRandom);
  std::istringstream lines(folder.succeed({"sample", "sweep.yaml", "-n", "010"}).out);
  std::vector<double> sampled;
  for (std::string line; std::getline(lines, line);) sampled.push_back(json::parse(line)["lr"]);
  ASSERT_EQ(sampled.size(), 10);
  for (const Row& row : folder.query("SELECT trial, value FROM params WHERE name = 'lr'")) {
    EXPECT_EQ(std::stod(row.at("value")), sampled.at(std::stoi(row.at("trial"))));
  }
}

// Their own data comes with ./dev build, so they run on a small table here. models_test.cpp has the other examples.
TEST(Examples, EveryOneRuns) {
  const Folder folder;
  int count = 0;
  for (const fs::path& path : fs::directory_iterator(fs::path(HFTA_SOURCE_DIR) / "configs")) {
    if (!path.filename().string().starts_with("digits")) continue;
    const std::string data = "data.path=" + (folder.path() / "classes.csv").string();
    EXPECT_THAT(
        folder.succeed({"run", path, "--set", data, "--set", "steps_per_epoch=1", "--set", "parameters.width=8"}).err,
        AllOf(Not(HasSubstr("warning")), Not(HasSubstr("unfused"))));
    ++count;
  }
  EXPECT_EQ(cell(folder, "SELECT count(*) FROM sweeps WHERE finished"), std::to_string(count));
}

}  // namespace
}  // namespace hfta::e2e
