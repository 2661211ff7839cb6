#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

#include "tests/tuner/data/table/tables.h"
#include "tuner/base/text.h"
#include "tuner/data/table/csv.h"
#include "tuner/data/table/preprocessing.h"

// Finding the table in a file: separators, quotes, titles and headers.
namespace hfta::tuner {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

void expect_the_small_table(const std::string& text) {
  SCOPED_TRACE(text);
  const Columns columns = parsed(text);
  ASSERT_EQ(columns.inputs.size(), 2U);
  EXPECT_THAT(columns.inputs[0].values, ElementsAre(1.5, -2.25, 3));
  EXPECT_THAT(columns.inputs[1].values, ElementsAre(10, 30, 20));
  EXPECT_THAT(columns.target.categories, ElementsAre("no", "yes"));
  EXPECT_THAT(columns.target.values, ElementsAre(1, 0, 1));
  EXPECT_EQ(columns.inputs[0].name, columns.has_header ? "a" : "");
}

TEST(Layout, ATableReadsTheSameHoweverItWasSaved) {
  for (const char* text : {
           "a,b,y\n1.5,10,yes\n-2.25,30,no\n3,20,yes\n",
           "a,b,y\n1.5,10,yes\n-2.25,30,no\n3,20,yes",
           "1.5,10,yes\n-2.25,30,no\n3,20,yes\n",
           "a;b;y\n1.5;10;yes\n-2.25;30;no\n3;20;yes\n",
           "a;b;y\n1,5;10;yes\n-2,25;30;no\n3;20;yes\n",
           "1,5;10;yes\n-2,25;30;no\n3,0;20;yes\n",
           "a\tb\ty\n1,5\t10\tyes\n-2,25\t30\tno\n3\t20\tyes\n",
           "a|b|y\n1.5|10|yes\n-2.25|30|no\n3|20|yes\n",
           "  1.5   10 yes\n-2.25 \t 30 no \n 3 20 yes\n",
           "1.5,\t10,\tyes\n-2.25,\t30,\tno\n3,\t20,\tyes\n",
           "\"a\",\"b\",\"y\"\n\"1,5\",\"10\",\"yes\"\n\"-2,25\",\"30\",\"no\"\n\"3\",\"20\",\"yes\"\n",
           "a , b , y\n1.5, 10, \"yes\" \n -2.25 , 30, no\n3, 20,\u00a0yes\n",
           "\n\na,b,y\n1.5,10,yes\n\n  \n-2.25,30,no\n,,\n3,20,yes\n,,\n\n",
           "a,b,y,\n1.5,10,yes,\n-2.25,30,no,\n3,20,yes,\n",
           "a,b,y\n1.5,10,yes,\n-2.25,30,no,\n3,20,yes\n",
           "a,b,y,,\n1.5,10,yes\n-2.25,30,no\n3,20,yes\n",
           ",a,,b,y\n,1.5,,10,yes\n,-2.25,,30,no\n,3,,20,yes\n",
           "sep=;\na;b;y\n1,5;10;yes\n-2,25;30;no\n3;20;yes\n",
           "Results, 2020\n\na,b,y\n1.5,10,yes\n-2.25,30,no\n3,20,yes\n",
           "Results,,\n,,\na,b,y\n1.5,10,yes\n-2.25,30,no\n3,20,yes\n",
           "Results\n1.5,10,yes\n-2.25,30,no\n3,20,yes\n",
           "# Made today\n# a,b,y\n1.5,10,yes\n# Second day\n-2.25,30,no\n3,20,yes\n",
           "a,b,y\n1.5,10,yes\n-2.25,30,no\n3,20,yes\n\n(3 rows)\nSource: our survey\n",
           "```csv\na,b,y\n1.5,10,yes\n-2.25,30,no\n3,20,yes\n```\n",
           "a,b,y\n1.5,10,yes\n-2.25,30,no\na,b,y\n3,20,yes\n",
       }) {
    expect_the_small_table(text);
  }
}

TEST(Layout, WhatIsSkippedHasANotice) {
  EXPECT_THAT(parsed("a,b,y\n1,5,7\n2,3,9\nEnd\n").notices,
              Contains(HasSubstr("t.csv:4: the table ends above \"End\"")));
  EXPECT_THAT(parsed("Title\n\na,b,y\n1,5,7\n2,3,9\n").notices, Contains(HasSubstr("t.csv:3: the table starts here")));
  EXPECT_THAT(parsed("a,b,y\n1,5,7\na,b,y\n2,3,9\n").notices, Contains(HasSubstr("t.csv:3: left out 1 row that")));
}

TEST(Layout, AFirstRowWithManyGapsIsStillData) {
  const Columns columns = parsed(",,,1\n4,5,6,0\n7,8,5,1\n");
  EXPECT_FALSE(columns.has_header);
  EXPECT_EQ(columns.rows(), 3U);
  EXPECT_EQ(parsed(",,,p\na,c,e,q\nb,d,f,p\n", {.header = false}).rows(), 3U);
}

TEST(Layout, QuotedCellsHoldSeparatorsQuotesAndLineBreaks) {
  const Columns columns = parsed("x,y\n1,\"a,b\"\n2,\"say \"\"hi\"\"\"\n4,\"two\nlines\"\n3,5'10\"\n0,\"c;d\"\n");
  EXPECT_THAT(columns.target.categories, ElementsAre("5'10\"", "a,b", "c;d", "say \"hi\"", "two\nlines"));
  EXPECT_THAT(parsed("1,\"a;b\"\n2,\"c;d\"\n4,\"a;b\"\n").target.categories, ElementsAre("a;b", "c;d"));
  EXPECT_THAT(parsed("1,\"\"\"a\"\";b\"\n2,\"\"\"c\"\";d\"\n").target.categories, ElementsAre("\"a\";b", "\"c\";d"));
}

TEST(Layout, MistakesNameTheirLine) {
  EXPECT_EQ(refusal_of_table("a,b,y\n1,\"2\n\",3\n\n4,5\n6,7,8\n"),
            "t.csv:5: this row has 2 cells, but the table has 3 columns.\n"
            "Keep the comma of a missing value, or remove the row.");
  EXPECT_THAT(refusal_of_table("a;b;y\n1;2;3\n4;5;6;7\n6;7;8\n"), HasSubstr("t.csv:3: this row has 4 cells"));
  EXPECT_THAT(refusal_of_table("a,b,y\n1,2,3\nand\n6,7,8\n"), HasSubstr("t.csv:3: this row has 1 cell"));
  EXPECT_THAT(refusal_of_table("a,b,y\n1,2,3,4\n5,6,7,8\n"), HasSubstr("t.csv:1: this row has 3 cells"));
  EXPECT_THAT(refusal_of_table("a,b,c,y\n1,2,3\n5,6,7\n"), HasSubstr("t.csv:2: this row has 3 cells"));
  EXPECT_THAT(refusal_of_table("a,y\n1,p\n2,\"q\n3,p\n"), HasSubstr("t.csv:3: a quote opens here"));
  EXPECT_THAT(refusal_of_table("a,y\n1,\"p\"\n2,\"q\n3,\"p\"\n4,\"q\"\n"), HasSubstr("t.csv:3: a quote opens here"));
  EXPECT_THAT(refusal_of_table("a,b,y\n"), HasSubstr("t.csv:1: there are no rows below"));
  EXPECT_THAT(refusal_of_table("\n \n"), HasSubstr("t.csv: the file is empty"));
  EXPECT_THAT(refusal_of_table("y\n1\n2\n"), HasSubstr("t.csv:1: the table has only one column"));
}

TEST(Layout, ARowFarDownIsCheckedToo) {
  const auto line = [](int row) { return row == 900 ? "1,2" : fmt::format("{},{},{}", row % 7, row % 5, row % 2); };
  EXPECT_THAT(refusal_of_table(table_of("a,b,y", 1000, line)), HasSubstr("t.csv:902: this row has 2 cells"));
}

TEST(Header, IsToldFromDataInATableOfText) {
  const auto line = [](int row) { return fmt::format("{},{}", row % 3 == 0 ? "red" : "blue", row % 2 ? "p" : "e"); };
  EXPECT_EQ(parsed(table_of("colour,class", 20, line)).rows(), 20U);
  EXPECT_EQ(parsed(table_of("green,p", 20, line)).rows(), 21U);
}

TEST(Header, NamesThatAreNumbersHaveANotice) {
  const auto line = [](int row) { return fmt::format("{}.5,{}.5,{}", row % 7, row % 3, row % 2); };
  for (const char* header : {"0,1,2", "1990,1991,y", "2019,2020,2021", "400.5,402.5,0"}) {
    const Columns columns = parsed(table_of(header, 20, line));
    EXPECT_EQ(columns.rows(), 20U);
    EXPECT_THAT(columns.notices, ElementsAre(HasSubstr("set `header: false`")));
  }
  EXPECT_THAT(parsed(table_of("1990,1991,y", 20, line), {.target = "y"}).notices, IsEmpty());
}

TEST(Header, TheSettingOverridesTheGuess) {
  EXPECT_EQ(parsed("0,1,2\n3,4,5\n6,7,9\n", {.header = false}).rows(), 3U);
  EXPECT_EQ(parsed("5,3,8\n3,4,5\n6,7,9\n", {.header = true}).target.name, "8");
}

RC_GTEST_PROP(CsvReader, ReadsBackWhateverWasQuoted, ()) {
  const char separator = *rc::gen::element(',', ';', '\t', ' ');
  const auto cell = rc::gen::map(rc::gen::container<std::string>(rc::gen::elementOf(std::string("ab,;\t\"\n "))),
                                 [](const std::string& text) { return "<" + text + ">"; });
  const auto row = rc::gen::nonEmpty(rc::gen::container<std::vector<std::string>>(cell));
  const auto rows = *rc::gen::resize(6, rc::gen::container<std::vector<std::vector<std::string>>>(row));
  std::string text;
  std::vector<int64_t> lines;
  for (const auto& cells : rows) {
    lines.push_back(1 + std::ranges::count(text, '\n'));
    for (const std::string& each : cells) {
      text += '"';
      for (const char c : each) text.append(c == '"' ? 2 : 1, c);
      text += {'"', separator};
    }
    text.back() = '\n';
  }
  CsvReader reader(text, separator);
  Record record;
  for (size_t i = 0; i < rows.size(); ++i) {
    RC_ASSERT(reader.next(record));
    RC_ASSERT(record.cells == rows[i]);
    RC_ASSERT(record.line == lines[i]);
  }
  RC_ASSERT_FALSE(reader.next(record));
}

RC_GTEST_PROP(Table, AnyEditGivesAConsistentTableOrAMessageThatNamesTheFile, ()) {
  std::string text = "a,b,y\n1.5,red,1\n2,blue,0\n,red,1\n4e2,NA,0\n";
  const auto piece =
      rc::gen::element<std::string>("", ",", ";", "\"", "\n", "\r", " ", "#", "-", ".", "\xe9", "9", "x");
  for (int edits = *rc::gen::inRange(1, 12); edits > 0; --edits) {
    const size_t at = *rc::gen::resize(100, rc::gen::inRange<size_t>(0, text.size() + 1));
    text.replace(at, *rc::gen::inRange(0, 4), *piece);
  }
  try {
    const Columns columns = parsed(decode_text(text, "t.csv"));
    for (const Column& input : columns.inputs) RC_ASSERT(input.values.size() == columns.rows());
    RC_ASSERT(Preprocessing(columns, std::vector<int64_t>{0, 1}).json().starts_with("{\"task\""));
  } catch (const InputError& error) {
    RC_ASSERT(std::string(error.what()).starts_with("t.csv"));
  }
}

}  // namespace
}  // namespace hfta::tuner
