#include "tuner/sweep/default_file.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "tuner/base/error.h"
#include "tuner/base/text.h"

namespace hfta::tuner {
namespace {

// As it is read back from a file in `folder`.
Sweep started(const std::string& table, const std::vector<std::string>& overrides, const TableOutline& outline = {500},
              const std::filesystem::path& folder = {}) {
  return parse_sweep(decode_text(DefaultFile(table, overrides).text(outline, folder), "s.yaml"), folder / "s.yaml");
}

TEST(DefaultFile, SuitsEachTaskAndSizeWithNoRemark) {
  for (const TaskKind task : {TaskKind::kClassification, TaskKind::kRegression}) {
    for (const int64_t rows : {6, 500, 501, 8'000, 8'001, 60'001, 1'000'000, 300'000'000}) {
      SCOPED_TRACE(rows);
      const Sweep sweep = started("in/wine.csv.gz", {"data.target=Quality"}, {rows, task});
      EXPECT_NO_THROW(check_task(sweep, task));
      EXPECT_EQ(sweep.name, "wine-quality");
      EXPECT_EQ(sweep.metric.name, task == TaskKind::kRegression ? "val_rmse" : "val_loss");
      EXPECT_THAT(sweep.notices, testing::IsEmpty());
      EXPECT_THAT(sweep.warnings, testing::IsEmpty());
      EXPECT_EQ(sweep.data->folds > 1, rows <= 8'000);
      EXPECT_NEAR(sweep.data->test * rows, std::min(0.15 * rows, 30'000.0), 0.5);
      EXPECT_EQ(sweep.steps_per_epoch.has_value(), rows >= 1'000'000);
    }
  }
}

TEST(DefaultFile, AWiderTableGetsFewerBinsAndThenFewerEpochs) {
  const auto sizes = [](int64_t inputs) {
    return default_sizes({.rows = 50'000, .inputs = inputs, .count_bins = [inputs](int64_t bins, int64_t splits) {
                            return inputs * (bins + splits);
                          }});
  };
  EXPECT_EQ(sizes(5).bins.back(), 32);
  EXPECT_LT(sizes(100).bins.back(), 32);
  EXPECT_THAT(sizes(3000).bins, testing::ElementsAre(0));
  EXPECT_LT(sizes(3000).epochs, sizes(5).epochs);
}

TEST(DefaultFile, TheGoalFollowsAChangeOfMetric) {
  const std::string text =
      DefaultFile("t.csv", std::vector<std::string>{"data.target=y"}).text({100, TaskKind::kClassification});
  EXPECT_EQ(parse_sweep(text, "s.yaml").search.goal, search::Goal::kMinimize);
  EXPECT_EQ(parse_sweep(text, "s.yaml", std::vector<std::string>{"metric.name=val_auc"}).search.goal,
            search::Goal::kMaximize);
}

TEST(DefaultFile, QuotesNamesThatYamlWouldMisread) {
  for (const std::string name :
       {"null", "~",   "yes", "007",  "a: b", "a #b",    "[x]",          "{0}",        "*",   "&a", "'",
        "\"",   "\\n", " a ", "a\tb", "a\nb", "a\u00a0", "\u0085\u2028", "\ufeffé€😀", "a=b", "-",  "~/a"}) {
    const Sweep sweep = started(name + ".csv", {target_override(name)});
    EXPECT_EQ(sweep.data->target, name);
    EXPECT_EQ(sweep.data->path.lexically_normal(), name + ".csv");
  }
}

RC_GTEST_PROP(DefaultFile, KeepsAnyNameOfATarget, ()) {
  const auto name = *rc::gen::nonEmpty(rc::gen::container<std::string>(rc::gen::inRange<char>(1, 127)));
  RC_ASSERT(started("t.csv", {target_override(name)}).data->target == name);
}

TEST(DefaultFile, OverridesOfDataAreWrittenInPlaceOfTheDefaults) {
  const std::vector<std::string> overrides = {"data.target=3", "data.validation=0.3", "data.test_path=in/rest.csv",
                                              "data.header=no", "run_cap=1"};
  const Sweep sweep = started("in/t.csv", overrides, {500}, "sweeps");
  EXPECT_EQ(sweep.data->folds, 1);
  EXPECT_EQ(sweep.data->validation, 0.3);
  EXPECT_EQ(sweep.data->test, 0);
  EXPECT_EQ(sweep.data->header, false);
  EXPECT_EQ(sweep.data->path, "sweeps/../in/t.csv");
  EXPECT_EQ(sweep.data->test_path.lexically_normal(), std::filesystem::absolute("in/rest.csv"));
  EXPECT_GT(sweep.search.run_cap, 1);
}

TEST(DefaultFile, NeverGuessesTheTarget) {
  EXPECT_THAT([] { DefaultFile("t.csv", {}); },
              testing::ThrowsMessage<InputError>(testing::StartsWith("t.csv: this is a table, so it needs a target.")));
}

}  // namespace
}  // namespace hfta::tuner
