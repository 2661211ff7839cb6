#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/tuner/data/table/tables.h"
#include "tuner/data/table/cells.h"

// What cells and columns mean.
namespace hfta::tuner {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::IsNan;

constexpr auto kClassification = TaskKind::kClassification;
constexpr auto kRegression = TaskKind::kRegression;

// A table of 60 rows whose first column, x, is given.
std::string with_input(const std::function<std::string(int)>& cell, const std::string& name = "x") {
  return table_of(name + ",z,y", 60, [&](int row) { return fmt::format("{},{},{}", cell(row), row % 7, row % 2); });
}

std::string with_target(const std::function<std::string(int)>& cell) {
  return table_of("x,y", 60, [&](int row) { return fmt::format("{},{}", row % 7, cell(row)); });
}

TEST(Numbers, AreReadAsPeopleWriteThem) {
  for (const auto& [text, value] : {std::pair{"1e-3", 0.001},
                                    {"+.5", 0.5},
                                    {"5.", 5},
                                    {"010", 10},
                                    {"−2.5", -2.5},
                                    {"1,234,567.5", 1234567.5},
                                    {"1 234", 1234},
                                    {"1'234.5", 1234.5},
                                    {"12.3%", 0.123},
                                    {"-$1,200", -1200},
                                    {"$-3", -3},
                                    {"7 €", 7},
                                    {"1e-999", 0}}) {
    EXPECT_EQ(parse_number(text, '.'), value) << text;
  }
  for (const auto& [text, value] :
       {std::pair{"0,5", 0.5}, {"-1,5E+03", -1500}, {"1.234,5", 1234.5}, {"1.234", 1234}, {"12,5 %", 0.125}}) {
    EXPECT_EQ(parse_number(text, ','), value) << text;
  }
  for (const char* text : {"", "-", ".", "1.2.3", "1,2,3", "12 34", "0x10", "1e", "3+", "--1", "1-2", "2020-01-02",
                           "nan", "01.02.2020", "12:30", "1_000", "$", "1,234.567,8", "1.234,567.890"}) {
    EXPECT_FALSE(is_number(text)) << text;
  }
}

TEST(Unicode, AnAccentApartFromItsLetterMakesNoNewCategory) {
  const Columns columns = parsed("x,y\nZ\u00fcrich,n\u00e9\nZu\u0308rich,ne\u0301\nZz,ne\nZurich,ne\n");
  EXPECT_THAT(columns.inputs[0].categories, ElementsAre("Zurich", "Zz", "Z\u00fcrich"));
  EXPECT_THAT(columns.inputs[0].values, ElementsAre(2, 2, 1, 0));
  EXPECT_THAT(columns.target.values, ElementsAre(1, 1, 0, 0));
}

TEST(Unicode, NamesAndMissingWordsMatchInAnyScriptsLetterCase) {
  const std::string table = "\u00c2ge,Größe,ЦЕНА,x\n1,2,3,НЕТ\n4,5,6,7\n";
  for (const auto& [name, number] : {std::pair{"\u00e2ge", 1}, {"A\u0302GE", 1}, {"GRÖSSE", 2}, {"цена", 3}}) {
    const Columns columns = parsed(table, {.target = name, .missing = {"нет"}});
    EXPECT_EQ(columns.target.number, number) << name;
    EXPECT_THAT(columns.inputs.back().values, ElementsAre(IsNan(), 7));
  }
  EXPECT_THAT(refusal_of_table(table, {.target = "age"}), HasSubstr("has no column"));
  EXPECT_THAT(refusal_of_table(table, {.target = "\xff"}), HasSubstr("has no column"));
}

TEST(Numbers, AMarkThatCouldBeEitherFollowsTheColumnThenTheTable) {
  EXPECT_THAT(parsed("x;y\n1,234;a\n2,5;b\n").inputs[0].values, ElementsAre(1.234, 2.5));
  EXPECT_THAT(parsed("x,y\n\"1,234\",a\n2.5,b\n").inputs[0].values, ElementsAre(1234, 2.5));
  EXPECT_THAT(parsed("x;y\n1.234;a\n999;b\n").inputs[0].values, ElementsAre(1.234, 999));
  const Columns german = parsed("x;z;y\n1.234;0,5;a\n999;1,5;b\n");
  EXPECT_THAT(german.inputs[0].values, ElementsAre(1234, 999));
  EXPECT_THAT(german.notices, Contains(HasSubstr("t.csv:2: \"1.234\" in column \"x\" was read as 1234.")));
  const Columns english = parsed("x,y\n999,b\n\"1,234\",a\n");
  EXPECT_THAT(english.inputs[0].values, ElementsAre(999, 1234));
  EXPECT_THAT(english.notices, Contains(HasSubstr("t.csv:3: \"1,234\" in column \"x\" was read as 1234.")));
}

TEST(Numbers, ASlipIsRefusedAndNeverMakesTheColumnText) {
  const auto with_one = [](const std::string& cell) {
    return refusal_of_table(with_input([&](int row) { return row == 9 ? cell : fmt::format("{}.5", row % 3); }));
  };
  EXPECT_EQ(with_one("1O"),
            "t.csv:11: \"1O\" in column \"x\" is not a number.\n"
            "Correct it or, if it means that there is no value, list it in `missing` under `data`.");
  EXPECT_THAT(with_one("\"2,5\""), HasSubstr("t.csv:11: \"2,5\" in column \"x\" has another decimal mark"));
  EXPECT_THAT(with_one("\x1b[31m"), HasSubstr("\"\\x1b[31m\""));
  for (const char* huge : {"inf", "-Infinity", "1e39", "1e999"}) EXPECT_THAT(with_one(huge), HasSubstr("too large"));
}

TEST(Inputs, MissingValuesAreCounted) {
  const Columns columns = parsed("x,c,y\n1,p,0\n,q,1\nNA,?,0\nnan,None,1\n-,p,0\n#DIV/0!,p,1\n");
  EXPECT_THAT(columns.inputs[0].values, ElementsAre(1, IsNan(), IsNan(), IsNan(), IsNan(), IsNan()));
  EXPECT_THAT(columns.inputs[1].categories, ElementsAre("None", "p", "q"));
  EXPECT_THAT(columns.inputs[1].values, ElementsAre(1, 2, IsNan(), 0, 1, 1));
  EXPECT_THAT(columns.notices, Contains(AllOf(HasSubstr("missing values"), HasSubstr("\"x\" (5), \"c\" (1)"))));
}

TEST(Inputs, LevelsThatArePartlyNumbersAreCategories) {
  const Columns columns = parsed(with_input([](int row) { return row % 4 == 3 ? "3+" : std::to_string(row % 4); }));
  EXPECT_THAT(columns.inputs[0].categories, ElementsAre("0", "1", "2", "3+"));
  EXPECT_THAT(columns.notices, ElementsAre(HasSubstr("became categories: \"x\" (4)")));
}

TEST(Inputs, IdentifiersFreeTextAndEmptyColumnsAreLeftOutWithANotice) {
  const auto number = [](int row) { return std::to_string(3 * row + 1); };
  for (const std::string& text :
       {with_input(number, "Id"), with_input(number, "PassengerId"), with_input(number, "user_id"),
        with_input(number, ""), with_input([](int row) { return fmt::format("Person {}", row); }),
        with_input([](int row) { return fmt::format("{}{}", row % 5 < 2 ? "PC " : "", 1000 + row); }),
        with_input([](int) { return "NA"; })}) {
    const Columns columns = parsed(text);
    ASSERT_EQ(columns.inputs.size(), 1U) << text;
    EXPECT_EQ(columns.inputs[0].name, "z");
    EXPECT_THAT(columns.notices, ElementsAre(HasSubstr("t.csv: left out column")));
  }
  EXPECT_EQ(parsed(with_input(number, "paid")).inputs.size(), 2U);
  EXPECT_EQ(parsed(with_input([](int row) { return std::to_string(row % 5); }, "store_id")).inputs.size(), 2U);
  EXPECT_THAT(parsed(with_input([](int row) { return std::to_string(row); })).notices,
              ElementsAre(HasSubstr("its numbers are an identifier's")));
  EXPECT_THAT(refusal_of_table("id,y\n1,a\n2,b\n"), HasSubstr("no column is left to learn from"));
}

TEST(Inputs, ARareCategoryHasANoticeOnlyIfItLooksLikeASlip) {
  const auto notices = [](const char* rare) {
    return parsed(with_input([=](int row) { return row == 7 ? rare : row % 3 ? "bakery" : "bar"; })).notices;
  };
  EXPECT_THAT(notices("bakary"), Contains(HasSubstr("t.csv:9: \"bakary\" (1 row) and \"bakery\"")));
  EXPECT_THAT(notices("hotel"), ElementsAre(HasSubstr("became categories")));
}

TEST(Inputs, ALastRowOfTotalsIsLeftOut) {
  const Columns columns = parsed("shop,x,y\na,1,2.5\nb,3,4.5\na,0,1\nTotal,4,8\n");
  EXPECT_THAT(columns.target.values, ElementsAre(2.5, 4.5, 1));
  EXPECT_THAT(columns.notices, Contains("t.csv:5: left out this row of totals."));
  EXPECT_EQ(parsed("kind,x,y\ntotal,1,2.5\npartial,3,4.5\ntotal,4,8\n").rows(), 3U);
}

TEST(Target, IsFoundByNameInAnyCaseOrByNumber) {
  const std::string text = "a,Body Mass,c\n1,2,3\n4,5,7\n";
  EXPECT_EQ(parsed(text).target.name, "c");
  for (const char* name : {"Body Mass", "body_mass", "2"}) {
    const Columns columns = parsed(text, {.target = name});
    EXPECT_EQ(columns.target.number, 2U);
    EXPECT_EQ(columns.inputs[1].name, "c");
  }
  EXPECT_EQ(parsed("a,1,c\n1,2,3\n4,5,7\n", {.target = "1"}).target.number, 2U);
}

TEST(Target, MistakesSayWhatWouldWork) {
  EXPECT_EQ(refusal_of_table("a,quality\n1,2\n3,4\n", {.target = "qualty", .place = "s.yaml:7"}),
            "s.yaml:7: t.csv has no column \"qualty\" to be the target.\n"
            "Did you mean \"quality\"? Give a number from 1 to 2, or one of: \"a\", \"quality\".");
  EXPECT_THAT(refusal_of_table("1,2\n3,4\n", {.target = "y"}), HasSubstr("set `header: true`"));
  EXPECT_THAT(refusal_of_table("1,2\n3,4\n", {.target = "0"}), HasSubstr("from 1 to 2"));
  EXPECT_THAT(refusal_of_table("y,a,y\n1,2,3\n3,4,5\n", {.target = "y"}), HasSubstr("columns 1 and 3"));
  EXPECT_THAT(refusal_of_table("a,y\n1,2\n3,2\n"), HasSubstr("is \"2\" in every row"));
  EXPECT_THAT(refusal_of_table("a,b,y\n1,2,\n3,4,\n"), HasSubstr("has no values"));
  EXPECT_THAT(refusal_of_table("a,y\n1,2\n3,cat\n", {.task = kRegression}), HasSubstr("t.csv:3: \"cat\""));
  const std::string amounts = with_target([](int row) { return fmt::format("{}.5", row); });
  EXPECT_THAT(refusal_of_table(amounts, {.task = kClassification}), HasSubstr("set `task: regression`"));
}

TEST(Target, DecidesTheTaskUnlessTheSettingsDo) {
  const std::string few =
      with_target([](int row) { return fmt::format("{}{}", row % 3 * 4 + 2, row % 2 ? ".0" : ""); });
  EXPECT_THAT(parsed(few).target.categories, ElementsAre("2", "6", "10"));
  EXPECT_EQ(parsed(few, {.task = kRegression}).task(), kRegression);
  EXPECT_EQ(parsed(with_target([](int row) { return fmt::format("{}.5", row % 3); })).task(), kRegression);

  const std::string many = with_target([](int row) { return std::to_string(row % 26); });
  EXPECT_EQ(parsed(many).task(), kRegression);
  EXPECT_THAT(parsed(many).notices, ElementsAre(HasSubstr("set `task: classification`")));
  EXPECT_EQ(parsed(many, {.task = kClassification}).target.categories.size(), 26U);
}

TEST(Target, RowsWithoutOneAreLeftOutButDashAndNoneCanBeClasses) {
  const Columns columns = parsed("x,y\n1,0.5\n2,\n3,NA\n4,-\n5,1.5\n6,9\n");
  EXPECT_THAT(columns.inputs[0].values, ElementsAre(1, 5, 6));
  EXPECT_THAT(columns.notices, ElementsAre(HasSubstr("t.csv:3: left out 3 rows with no target")));
  for (const auto& [first, second] : {std::pair{"+", "-"}, {"Mild", "None"}, {"-", "None"}}) {
    const Columns labelled = parsed(with_target([&](int row) { return row % 2 ? first : second; }));
    EXPECT_THAT(labelled.target.categories, ElementsAre(first, second));
    EXPECT_THAT(labelled.notices, IsEmpty());
  }
}

TEST(Target, AMisspeltClassHasANotice) {
  const Columns columns = parsed(with_target([](int row) { return row == 4 ? "Cat." : row % 2 ? "cat" : "dog"; }));
  EXPECT_THAT(columns.notices, ElementsAre(HasSubstr("t.csv:6: \"Cat.\" (1 row) and \"cat\" (30 rows)")));
}

TEST(Fingerprint, FollowsTheValuesAndNotTheirSpelling) {
  const std::string original = fingerprint(parsed("a,b,y\n1.5,0,p\n2,,q\n3,4,p\n"));
  EXPECT_EQ(fingerprint(parsed("A;B;Y\n1,50;-0;\"p\"\n2;NA;q\n\n3;4;p")), original);
  for (const char* changed : {"a,b,y\n1.5,0,p\n2,,q\n3,4,q\n", "a,b,y\n1.5,0,p\n2,0,q\n3,4,p\n",
                              "a,b,y\n1.5000000001,0,p\n2,,q\n3,4,p\n", "a,b,y\n3,4,p\n2,,q\n1.5,0,p\n"}) {
    EXPECT_NE(fingerprint(parsed(changed)), original) << changed;
  }
}

}  // namespace
}  // namespace hfta::tuner
