#include "tuner/study/study.h"

#include <c10/util/ScopeExit.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>

#include "common/spelling.h"
#include "tests/storage/temporary_folder.h"
#include "tuner/base/error.h"
#include "tuner/study/predict.h"
#include "tuner/study/reader.h"

namespace hfta::tuner {
namespace {

using testing::AllOf, testing::HasSubstr, testing::ThrowsMessage;

class StudyApi : public testing::Test {
 protected:
  StudyApi() {
    std::ofstream table(folder / "table.csv");
    table << "x,label\n";
    for (int row = 0; row < 40; ++row) table << row % 7 << (row % 7 > 3 ? ",up\n" : ",down\n");
    std::ofstream(folder / "sweep.yaml")
        << "{name: --extend, method: grid, data: table.csv, parameters: {width: 4, epochs: 2, lr: [0.1, 0.01]}}";
  }

  [[nodiscard]] StudyOptions options(std::vector<std::string> overrides = {}) const {
    return {.database = folder / "x.db",
            .overrides = std::move(overrides),
            .run = {.device = "cpu", .owns_process = false}};
  }

  storage::TemporaryFolder folder;
};

TEST_F(StudyApi, PlansRunsResumesReadsAndPredicts) {
  Study study = Study::from_file(folder / "sweep.yaml", options());
  EXPECT_EQ(study.plan().work.epochs, 4);
  EXPECT_FALSE(std::filesystem::exists(folder / "x.db"));
  const Outcome first = study.run();
  ASSERT_EQ(first.results.trials.size(), 2);
  EXPECT_TRUE(first.has_weights(*first.winner()));

  const Outcome more = Study::from_database(std::nullopt, options({"lr=[0.1, 0.01, 0.001]"})).run();
  ASSERT_EQ(more.results.trials.size(), 3);
  EXPECT_EQ(more.results.runs[0][0].curves, first.results.runs[0][0].curves);
  EXPECT_EQ(StudyReader(folder / "x.db").leaderboard("--extend", {}, Format::kJson), more.json());

  predict_table({.file = folder / "table.csv", .output = folder / "out.csv"}, options());
  std::ifstream predictions(folder / "out.csv");
  EXPECT_EQ(std::count(std::istreambuf_iterator<char>(predictions), {}, '\n'), 41);
}

TEST_F(StudyApi, TheClientSpellsItsOptionsButNotTheUsersText) {
  (void)Study::from_file(folder / "sweep.yaml", options()).run();
  const auto restore = c10::make_scope_exit([] { spelling = {}; });
  spelling = {.flag = [](const std::string& name) { return "<" + name + ">"; }};
  EXPECT_THAT([&] { (void)Study::from_file(folder / "sweep.yaml", options({"lr=[0.1, 0.01, 0.5]"})).run(); },
              ThrowsMessage<InputError>(AllOf(HasSubstr("sweep \"--extend\" differs"), HasSubstr("Add <extend> to"))));
}

}  // namespace
}  // namespace hfta::tuner
