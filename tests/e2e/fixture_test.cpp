// Databases and checkpoints that earlier versions wrote must open and resume for ever: see tests/fixtures/README.md.
#include "tests/e2e/sweeps.h"

namespace hfta::e2e {
namespace {

class Fixture : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    using enum std::filesystem::copy_options;
    std::filesystem::copy(HFTA_SOURCE_DIR "/tests/fixtures/" + GetParam(), folder.path(), recursive);
  }

  const Folder folder;
};

TEST_P(Fixture, ItsFinishedSweepReadsAsItDidAndItsWinnerExports) {
  const std::vector<Row> want = parse_csv(folder.read("finished.csv"));
  const std::vector<Row> got = folder.leaderboard({"finished"});
  ASSERT_EQ(want.size(), 5);
  for (const auto& [name, value] : want.front()) EXPECT_EQ(column(got, name), column(want, name)) << name;
  EXPECT_THAT(folder.succeed({"resume", "finished"}).err, HasSubstr("nothing to train"));
  folder.succeed({"export", "finished", "--output", "winner.safetensors"});
  EXPECT_THAT(folder.read("winner.safetensors"), HasSubstr("hidden0.weight"));
}

TEST_P(Fixture, ItsInterruptedSweepGoesOnFromItsCheckpointsAsItWouldHaveThen) {
  const std::string left = cell(folder, "SELECT sum(max_epochs - epochs) FROM trials WHERE sweep = 2");
  const Outcome outcome = folder.succeed({"resume", "interrupted", "--set", "checkpoints.interval=30"});
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("Trained " + left + " epochs"), Not(HasSubstr("warning"))));
  const std::vector<Row> want = parse_csv(folder.read("interrupted.csv"));
  const std::vector<Row> got = folder.leaderboard({"interrupted"});
  ASSERT_EQ(want.size(), 5);
  ASSERT_EQ(column(got, "number"), column(want, "number"));
  for (size_t row = 0; row < want.size(); ++row) {
    // Another processor rounds otherwise. These are smooth models that learn slowly, so rounding stays small.
    EXPECT_NEAR(std::stod(got[row].at("value")), std::stod(want[row].at("value")), 1e-4);
  }
}

TEST_P(Fixture, ReadingLeavesItsVersionAndWritingBringsItUpToDate) {
  const std::string before = folder.read("hfta-tune.db");
  const std::string arrays = folder.succeed({"arrays", "finished"}).out;
  EXPECT_THAT(arrays, HasSubstr("done"));
  EXPECT_TRUE(folder.read("hfta-tune.db") == before);
  folder.succeed({"resume", "finished"});
  EXPECT_EQ(cell(folder, "PRAGMA user_version"), "4");
  EXPECT_EQ(cell(folder, "SELECT sum(width) FROM arrays"), cell(folder, "SELECT count(*) FROM members"));
  EXPECT_EQ(folder.succeed({"arrays", "finished"}).out, arrays);
}

TEST_P(Fixture, ShowSaysThatWeightsAreKeptOnlyIfTheyAreThere) {
  EXPECT_THAT(folder.succeed({"show", "finished"}).out, HasSubstr("weights: kept"));
  std::filesystem::remove_all(folder.path() / "hfta-tune.db.checkpoints");
  EXPECT_THAT(folder.succeed({"show", "finished"}).out, HasSubstr("weights: not kept"));
}

INSTANTIATE_TEST_SUITE_P(Versions, Fixture, testing::Values("schema3", "schema4"),
                         [](const testing::TestParamInfo<std::string>& info) { return info.param; });

}  // namespace
}  // namespace hfta::e2e
