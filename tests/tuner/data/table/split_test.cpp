
#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "tests/tuner/data/table/tables.h"
#include "tuner/data/core/shuffle.h"
#include "tuner/data/table/load_table.h"

namespace hfta::tuner {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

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
  const FoldRows rows = split_table(columns, settings).rows(0);
  const auto count = static_cast<double>(columns.rows());
  std::vector<int64_t> all(columns.rows());
  std::iota(all.begin(), all.end(), 0);
  const std::vector<int64_t> rest = joined(rows.train, rows.validation);
  RC_ASSERT(joined(rest, rows.test) == all);
  RC_ASSERT(std::ssize(rows.test) == std::llround(settings.test * count));
  RC_ASSERT(std::ssize(rows.validation) == std::max(1LL, std::llround(settings.validation * count)));
  RC_ASSERT(is_stratified(columns, rows.test, all));
  RC_ASSERT(is_stratified(columns, rows.validation, rest));

  const Split folds = split_table(columns, {.test = settings.test, .folds = *rc::gen::inRange(2, 8), .seed = seed});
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
  EXPECT_EQ(split_table(columns, {.seed = 1}).rows(0).validation, split_table(columns, {.seed = 1}).rows(0).validation);
  EXPECT_NE(split_table(columns, {.seed = 1}).rows(0).validation, split_table(columns, {.seed = 2}).rows(0).validation);
}

TEST(Split, RefusesPartsWithNoRows) {
  const auto refusal = [](const DataSettings& settings) {
    return message_of<InputError>([&] { return split_table(with_classes({2, 2}), settings); });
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

// Rows with 8 to 20 different keys, in no order, and settings that split them.
std::pair<Columns, DataSettings> with_keys() {
  const int keys = *rc::gen::inRange(8, 21);
  Columns columns = with_classes({*rc::gen::inRange(10, 60), 10});
  for (const int64_t place : shuffled(std::ssize(columns.target.values), *rc::gen::arbitrary<uint64_t>(), "keys")) {
    columns.split_keys.push_back(static_cast<double>(place < keys ? place : *rc::gen::inRange(0, keys)));
  }
  return {
      columns,
      {.test = *rc::gen::element(0.0, 0.1, 0.5), .folds = *rc::gen::inRange(1, 6), .seed = *rc::gen::inRange(0U, 9U)}};
}

std::set<double> keys_of(const Columns& columns, const std::vector<int64_t>& rows) {
  std::set<double> keys;
  for (const int64_t row : rows) keys.insert(columns.split_keys[row]);
  return keys;
}

RC_GTEST_PROP(Split, ByGroupPutsEachGroupInOnePart, ()) {
  auto [columns, settings] = with_keys();
  settings.group_by = "g";
  const Split split = split_table(columns, settings);
  const size_t groups = distinct_values(columns.split_keys).size();
  size_t validated = 0;
  for (int64_t fold = 0; fold < settings.folds; ++fold) {
    const auto [train, validation, test] = split.rows(fold);
    RC_ASSERT(!train.empty() && !validation.empty() && test.empty() == (settings.test == 0));
    RC_ASSERT(train.size() + validation.size() + test.size() == columns.rows());
    RC_ASSERT(keys_of(columns, train).size() + keys_of(columns, validation).size() + keys_of(columns, test).size() ==
              groups);
    validated += validation.size();
  }
  if (settings.folds > 1) RC_ASSERT(validated + split.rows(0).test.size() == columns.rows());
}

RC_GTEST_PROP(Split, InOrderScoresOnlyOnLaterRows, ()) {
  auto [columns, settings] = with_keys();
  settings.in_order = true;
  const Split split = split_table(columns, settings);
  for (int64_t fold = 0; fold < settings.folds; ++fold) {
    const auto [train, validation, test] = split.rows(fold);
    RC_ASSERT(!train.empty() && !validation.empty() && test.empty() == (settings.test == 0));
    RC_ASSERT(*keys_of(columns, train).rbegin() < *keys_of(columns, validation).begin());
    if (!test.empty()) RC_ASSERT(*keys_of(columns, validation).rbegin() < *keys_of(columns, test).begin());
    if (fold + 1 == settings.folds) RC_ASSERT(train.size() + validation.size() + test.size() == columns.rows());
  }
}

TEST(Split, FollowsTheFilesOrderAColumnOfDatesOrGroups) {
  const std::string text = table_of("day,shop,x,y", 10, [](int row) {
    return fmt::format("2024-01-{},s{},{},{}", 20 - row, row / 2, row % 3, row % 2);
  });
  const auto rows_of = [&](const DataSettings& settings) {
    return split_table(parsed(text, settings), settings).rows(0);
  };
  EXPECT_THAT(rows_of({.test = 0.1, .in_order = true}).validation, ElementsAre(7, 8));
  EXPECT_THAT(rows_of({.test = 0.1, .in_order = true, .order_by = "Day"}).validation, ElementsAre(1, 2));
  const std::vector<int64_t> shop = rows_of({.group_by = "shop"}).validation;
  EXPECT_THAT(shop, ElementsAre(shop[0] / 2 * 2, shop[0] + 1));
  EXPECT_EQ(parsed(text, {.group_by = "shop"}).inputs.size(), 2U);
  EXPECT_THAT(message_of<InputError>([&] { return rows_of({.folds = 6, .group_by = "shop"}); }),
              HasSubstr("has 5 groups, but the split needs at least 6"));
}

TEST(Split, WarnsOfRareClassesAndOfRowsInTwoParts) {
  const auto warnings = [](int rows, const std::function<std::string(int)>& line, const DataSettings& settings = {}) {
    const Columns columns = parsed(table_of("id,x,y", rows, line), settings);
    return warn_of_split(columns, split_table(columns, settings), settings);
  };
  const auto with_rare = [](int rare) {
    return [rare](int row) { return fmt::format("{0},{0}.5,{1}", row, row < rare ? "fraud" : "fine"); };
  };
  EXPECT_THAT(warnings(400, with_rare(40)), IsEmpty());
  EXPECT_THAT(warnings(400, with_rare(5)), ElementsAre(HasSubstr("very rare: \"fraud\" (4)")));
  EXPECT_THAT(warnings(400, with_rare(5), {.balances_classes = true}), IsEmpty());
  EXPECT_THAT(warnings(400, with_rare(1)), ElementsAre(HasSubstr("no validation row has the class \"fraud\"")));
  const auto again = [](int row) { return fmt::format("{},{}.5,{}", row, row % 17, row % 17 % 2); };
  EXPECT_THAT(warnings(20, again, {.in_order = true}), ElementsAre(HasSubstr("also hold 3 of 4 validation rows")));
  const auto one_copy = [](int row) { return fmt::format("{},{}.5,{}", row, row % 19, row % 19 % 2); };
  EXPECT_THAT(warnings(20, one_copy, {.in_order = true}), IsEmpty());
}

}  // namespace
}  // namespace hfta::tuner
