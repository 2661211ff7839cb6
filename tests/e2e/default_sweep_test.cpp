#include <filesystem>

#include "tests/e2e/sweeps.h"

namespace hfta::e2e {
namespace {

Arguments cut_short(Arguments arguments) {
  arguments.insert(arguments.end(), {"--set", "run_cap=8", "--set", "epochs=10"});
  return arguments;
}

std::string refused_with(const Folder& folder, const Arguments& arguments) {
  const Outcome outcome = folder.run(arguments);
  EXPECT_EQ(outcome.status, 2) << outcome.err;
  return outcome.err;
}

TEST(DefaultSweep, LearnsClassesAndAmountsFromAPathAndATarget) {
  const Folder folder;
  folder.succeed(cut_short({"run", "classes.csv", "--target", "label"}));
  EXPECT_GE(std::stod(folder.leaderboard().at(0).at("val_accuracy")), 0.8);
  EXPECT_GE(test_metric(folder, "test_accuracy"), 0.75);

  folder.succeed(cut_short({"run", "amounts.csv", "--target", "amount"}));
  EXPECT_LE(test_metric(folder, "test_rmse"), 50);  // The mean would be off by 100.
}

TEST(DefaultSweep, IsTheSameSweepAgainByRunResumeOrTheFileThatInitWrites) {
  const Folder folder;
  const std::string table = "it's: #1.data";
  folder.write(table, folder.read("classes.csv"));
  folder.succeed(cut_short({"run", table, "--target", "label"}));
  std::filesystem::create_directory(folder.path() / "sweeps");
  folder.succeed({"init", table, "--target", "label", "-o", "sweeps/s.yaml"});
  for (const Arguments& again :
       {cut_short({"run", table, "--target", "LABEL"}), Arguments{"resume"}, cut_short({"run", "sweeps/s.yaml"})}) {
    EXPECT_THAT(folder.succeed(again).err, HasSubstr("there is nothing to train"));
  }
  folder.succeed(cut_short({"run", table, "--target", "x1"}));
  EXPECT_THAT(column(folder.query("SELECT name FROM sweeps ORDER BY id"), "name"),
              ElementsAre("it's: #1-label", "it's: #1-x1"));
}

TEST(DefaultSweep, TargetAlsoChangesASweepFile) {
  const Folder folder;
  folder.write("s.yaml", "method: grid\ndata: classes.csv\nparameters: {width: 4}\n");
  EXPECT_THAT(folder.succeed({"plan", "s.yaml", "--target", "x2"}).err, HasSubstr("regression of \"x2\""));
}

TEST(DefaultSweep, MistakesSayWhatToTypeAndWriteNothing) {
  const Folder folder;
  folder.write("table.txt", folder.read("classes.csv"));
  const std::vector<std::string> before = folder.files();
  EXPECT_THAT(refused_with(folder, {"run", "classes.csv"}), HasSubstr("Add --target"));
  EXPECT_THAT(refused_with(folder, {"run", "table.txt"}), HasSubstr("add --target"));
  EXPECT_THAT(refused_with(folder, {"run", "clases.csv"}), HasSubstr("Did you mean \"classes.csv\"?"));
  EXPECT_THAT(refused_with(folder, {"init", "classes.csv", "--target", "lable"}), HasSubstr("Did you mean \"label\"?"));
  EXPECT_THAT(refused_with(folder, {"init", "classes.csv", "--target", "label", "--set", "lr=1"}),
              HasSubstr("only keys of `data`"));
  EXPECT_THAT(refused_with(folder, {"run", "classes.csv", "--target", "label", "--set", "data.task=regression"}),
              HasSubstr("--set data.KEY=VALUE"));
  EXPECT_THAT(refused_with(folder, {"run", "classes.csv", "--target", "label", "--set", "method=hyperband"}),
              HasSubstr("the file that `hfta-tune init` writes"));
  EXPECT_EQ(folder.files(), before);
}

TEST(Init, ReplacesOnlyASweepFileAndOnlyWhenAsked) {
  const Folder folder;
  const std::string table = folder.read("classes.csv");
  folder.write("classes.yaml", "mine");
  EXPECT_THAT(refused_with(folder, {"init", "classes.csv", "--target", "label"}), HasSubstr("--force"));
  EXPECT_EQ(folder.read("classes.yaml"), "mine");
  EXPECT_THAT(refused_with(folder, {"init", "classes.csv", "--target", "label", "--force", "-o", "classes.csv"}),
              HasSubstr("left as it is"));
  EXPECT_EQ(folder.read("classes.csv"), table);

  folder.succeed({"init", "classes.csv", "--target", "label", "--force"});
  EXPECT_THAT(folder.read("classes.yaml"), HasSubstr("target: \"label\""));
  EXPECT_EQ(folder.succeed({"init", "classes.csv", "--target", "label", "-o", "-"}).out, folder.read("classes.yaml"));
}

}  // namespace
}  // namespace hfta::e2e
