#include "tuner/data/split.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "tests/data/tables.h"
#include "tuner/data/shuffle.h"

namespace hfta::tuner {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Sorted by class, as many tables are.
Columns with_classes(const std::vector<int>& sizes) {
  Columns columns;
  for (const int size : sizes) {
    columns.target.values.insert(columns.target.values.end(), size, std::ssize(columns.target.categories));
    columns.target.categories.emplace_back();
  }
  return columns;
}

// Whether each class has its share of `part` to within a row, given that `part` was drawn from `whole`.
bool is_stratified(const Columns& columns, const std::vector<int64_t>& part, const std::vector<int64_t>& whole) {
  std::map<double, double> surplus;
  for (const int64_t row : part) surplus[columns.target.values[row]] += 1;
  const double share = static_cast<double>(part.size()) / static_cast<double>(whole.size());
  for (const int64_t row : whole) surplus[columns.target.values[row]] -= share;
  return std::ranges::all_of(surplus, [](const auto& entry) { return std::abs(entry.second) <= 1 + 1e-9; });
}

std::vector<int64_t> joined(std::vector<int64_t> first, const std::vector<int64_t>& second) {
  first.insert(first.end(), second.begin(), second.end());
  std::ranges::sort(first);
  return first;
}

RC_GTEST_PROP(Split, PartsCoverEachRowOnceAndAreStratified, (uint64_t seed)) {
  const Columns columns = with_classes(*rc::gen::container<std::vector<int>>(4, rc::gen::inRange(5, 90)));
  const DataSettings settings{
      .validation = *rc::gen::element(0.01, 0.2, 0.5), .test = *rc::gen::element(0.0, 0.1, 0.25), .seed = seed};
  const FoldRows rows = Split(columns, settings).rows(0);
  const auto count = static_cast<double>(columns.rows());
  std::vector<int64_t> all(columns.rows());
  std::iota(all.begin(), all.end(), 0);
  const std::vector<int64_t> rest = joined(rows.train, rows.validation);
  RC_ASSERT(joined(rest, rows.test) == all);
  RC_ASSERT(std::ssize(rows.test) == std::llround(settings.test * count));
  RC_ASSERT(std::ssize(rows.validation) == std::max(1LL, std::llround(settings.validation * count)));
  RC_ASSERT(is_stratified(columns, rows.test, all));
  RC_ASSERT(is_stratified(columns, rows.validation, rest));

  const Split folds(columns, {.test = settings.test, .folds = *rc::gen::inRange(2, 8), .seed = seed});
  std::vector<int64_t> validated;
  for (int64_t fold = 0; fold < folds.folds(); ++fold) {
    const FoldRows each = folds.rows(fold);
    RC_ASSERT(each.test == rows.test);
    RC_ASSERT(joined(each.train, each.validation) == rest);
    validated = joined(validated, each.validation);
    for (int label = 0; label < 4; ++label) {
      const auto has_label = [&](int64_t row) { return columns.target.values[row] == label; };
      const int64_t here = std::ranges::count_if(each.validation, has_label);
      RC_ASSERT(std::abs(here * folds.folds() - std::ranges::count_if(rest, has_label)) < folds.folds());
    }
  }
  RC_ASSERT(validated == rest);
}

TEST(Split, FollowsItsSeed) {
  const Columns columns = with_classes({50, 50});
  EXPECT_EQ(Split(columns, {.seed = 1}).rows(0).validation, Split(columns, {.seed = 1}).rows(0).validation);
  EXPECT_NE(Split(columns, {.seed = 1}).rows(0).validation, Split(columns, {.seed = 2}).rows(0).validation);
}

TEST(Split, RefusesPartsWithNoRows) {
  const auto refusal = [](const DataSettings& settings) {
    return message_of<InputError>([&] { return Split(with_classes({2, 2}), settings); });
  };
  EXPECT_THAT(refusal({.path = "t.csv", .folds = 5, .place = "s.yaml:3"}), HasSubstr("s.yaml:3: t.csv has 4 rows"));
  EXPECT_THAT(refusal({.validation = 0.5, .test = 0.45}), HasSubstr("lower `validation` or `test`"));
  EXPECT_THAT(refusal({.validation = 0}), HasSubstr("Set `validation` above 0"));
}

// A change here would give stored sweeps other rows and batches when they resume.
TEST(Shuffle, NeverChanges) { EXPECT_THAT(shuffled(8, 0, "split"), ElementsAre(7, 4, 1, 6, 5, 3, 2, 0)); }

TEST(Shuffle, MakesEveryOrderEquallyLikely) {
  std::map<std::vector<int64_t>, int> counts;
  for (uint64_t round = 0; round < 24000; ++round) ++counts[shuffled(4, 7, "batches", round)];
  ASSERT_EQ(counts.size(), 24U);
  for (const auto& [order, count] : counts) EXPECT_NEAR(count, 1000, 125);  // Four standard deviations.
}

}  // namespace
}  // namespace hfta::tuner
