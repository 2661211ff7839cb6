#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/tuner/data/table/tables.h"
#include "tuner/data/table/csv.h"
#include "tuner/data/table/target.h"

// What a sweep file can say of a table, and the limits on one.
namespace hfta::tuner {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsNan;
using testing::Not;

std::string repeated(const std::string& text, size_t times) {
  std::string all;
  for (size_t i = 0; i < times; ++i) all += text;
  return all;
}

TEST(TableSettings, TheUsersOwnMissingValuesMatchInAnySpelling) {
  const Columns columns = parsed("x;c;y\n-999;p;a\n1,5;UNKNOWN;b\n-999,0;q;a\nn.d.;p;b\n2;q;unknown\n",
                                 {.missing = {"-999", "unknown", "N.D."}});
  EXPECT_THAT(columns.inputs[0].values, ElementsAre(IsNan(), 1.5, IsNan(), IsNan()));
  EXPECT_THAT(columns.inputs[1].values, ElementsAre(0, IsNan(), 1, 0));
  EXPECT_THAT(columns.notices, Contains(HasSubstr("t.csv:6: left out 1 row with no target")));
  EXPECT_FALSE(parsed("n.d.,0.5\n1,0.7\n2,0.2\n", {.missing = {"n.d."}}).has_header);
}

TEST(TableSettings, TheSeparatorAndTheDecimalMarkSettleWhatReadsBothWays) {
  const std::string both = "a,b;y\n1,p;u\n2,q;v\n";
  EXPECT_THAT(parsed(both).notices, Contains(HasSubstr("set `separator: comma`")));
  EXPECT_THAT(refusal_of_table(both, {.target = "a"}), HasSubstr("set `separator: comma`"));
  EXPECT_EQ(parsed(both, {.separator = ','}).target.name, "b;y");
  const std::string marks = "x;y\n1,234;1\n999;2\n";
  EXPECT_THAT(parsed(marks).notices, Contains(HasSubstr("set `decimal: point`")));
  EXPECT_THAT(parsed(marks, {.decimal = '.'}).inputs[0].values, ElementsAre(1234, 999));
  EXPECT_THAT(parsed(marks, {.decimal = ','}).inputs[0].values, ElementsAre(1.234, 999));
  EXPECT_THAT(parsed(marks, {.decimal = ','}).notices, Not(Contains(HasSubstr("decimal"))));
}

TEST(TableSettings, EachColumnHasADecisionThatTheyCanOverride) {
  const std::string text = "id,zip,day,note,y\n1,10,20240131,p,a\n2,9,20240201,,b\n3,10.0,20240101,q,a\n";
  EXPECT_THAT(parsed(text).decisions, ElementsAre(FieldsAre(1, "id", "ignore", 0, 0, "it is an identifier"),
                                                  FieldsAre(2, "zip", "number", 1, 0, "9 to 10"),
                                                  FieldsAre(3, "day", "number", 1, 0, "20240101 to 20240201"),
                                                  FieldsAre(4, "note", "category", 2, 1, "\"p\", \"q\""),
                                                  FieldsAre(5, "y", "target", 0, 0, "\"a\", \"b\"")));
  using enum ColumnUse;
  const Columns chosen =
      parsed(text, {.columns = {{"ID", kNumber}, {"zip", kCategory}, {"3", kDate}, {"note", kIgnore}}});
  ASSERT_EQ(chosen.inputs.size(), 3U);
  EXPECT_THAT(chosen.inputs[0].values, ElementsAre(1, 2, 3));
  EXPECT_THAT(chosen.inputs[1].categories, ElementsAre("9", "10"));
  EXPECT_THAT(chosen.inputs[2].values, ElementsAre(19753, 19754, 19723));
  EXPECT_THAT(refusal_of_table(text, {.columns = {{"zipp", kCategory}}}), HasSubstr("Did you mean \"zip\"?"));
  EXPECT_THAT(refusal_of_table(text, {.columns = {{"y", kIgnore}}}), HasSubstr("which is the target"));
  EXPECT_THAT(refusal_of_table(text, {.columns = {{"note", kNumber}}}), HasSubstr("t.csv:2: \"p\""));
}

TEST(TableSettings, ClassesHaveWeightsAndOneMayBePositive) {
  const std::string text = "x,y\n1,no\n5,no\n2,no\n7,yes\n";
  const Column target = parsed(text).target;
  const std::vector<int64_t> rows = {0, 1, 2, 3};
  EXPECT_THAT(weigh_classes(target, rows, {}), IsEmpty());
  EXPECT_THAT(weigh_classes(target, rows, {.balances_classes = true}), ElementsAre(4.0 / 6, 2));
  EXPECT_THAT(weigh_classes(target, rows, {.class_weights = {{"YES", 5}}}), ElementsAre(1, 5));
  const Column turned = parsed(text, {.positive = "no"}).target;
  EXPECT_THAT(turned.categories, ElementsAre("yes", "no"));
  EXPECT_THAT(turned.values, ElementsAre(1, 1, 1, 0));
  EXPECT_THAT(refusal_of_table(text, {.positive = "maybe"}), HasSubstr("The classes are: \"no\", \"yes\"."));
}

TEST(TableLimits, AreNamedWhenTheyArePassed) {
  EXPECT_THAT(refusal_of_table(repeated("1,", kMostColumns) + "1\n"),
              HasSubstr("t.csv:1: this row has more than 100000"));
  EXPECT_THAT(refusal_of_table("a,y\n1,2\n3,\"" + std::string(kMostCellBytes + 1, 'x') + "\"\n", {.separator = ','}),
              HasSubstr("t.csv:3: a cell of this row is longer than 16.0 MiB"));
  const std::string codes = table_of("code,y", 10'001, [](int row) { return fmt::format("{},{}", row, row % 2); });
  EXPECT_THAT(refusal_of_table(codes, {.columns = {{"code", ColumnUse::kCategory}}}),
              HasSubstr("the most for categories is 10000"));
}

TEST(TableLimits, ReadingStopsAtTheMemoryThatItHasAndEmptyColumnsTakeNone) {
  const std::string header = "a,y" + std::string(5000, ',');
  const std::string text = table_of(header, 200, [&](int row) {
    return fmt::format("{},{}{}", row % 7, row % 2, row < 150 ? std::string(5000, ',') : "");
  });
  EXPECT_EQ(parsed(text, {.memory = std::ssize(text) + 20'000}).rows(), 200U);
  EXPECT_THAT(refusal_of_table(text, {.memory = std::ssize(text) + 8000}),
              AllOf(HasSubstr("t.csv:101: by this row the table takes more than"), HasSubstr("`memory`")));
}

}  // namespace
}  // namespace hfta::tuner
