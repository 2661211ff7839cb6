#include "tuner/data/table/new_rows.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/tuner/data/table/tables.h"
#include "tuner/data/table/preprocessing.h"

namespace hfta::tuner {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

// Both x and the day have the deviation 1. Their means are 2 and the 30th of January.
const std::string kTrained = "x,y,colour,day\n1.0,a,red,01/31/2024\n3.0,b,blue,01/29/2024\n";

std::string preprocessing_of(const std::string& table, const std::string& target) {
  return Preprocessing(parsed(table, {.target = target}), std::vector<int64_t>{0, 1}).json();
}

NewRows new_rows(const std::string& text, const std::string& json = preprocessing_of(kTrained, "y")) {
  return parse_new_rows(text, json, {.path = "new.csv"}, {});
}

std::vector<float> inputs_of(const std::string& text, const std::string& json = preprocessing_of(kTrained, "y")) {
  const NewRows rows = new_rows(text, json);
  std::vector<float> inputs(count_inputs(rows.columns));
  Preprocessing(rows.columns, json).write_features(std::vector<int64_t>{0}, inputs.data());
  return inputs;
}

TEST(NewRows, AreReadAsTheTrainingRowsWereHoweverTheyAreSaved) {
  for (const char* text : {
           "x,y,colour,day\n4.5,a,red,02/01/2024\n",
           "Day;extra;COLOUR;x\n2024-02-01;7;RED;4,5\n",
           "New rows\n\nx\tcolour\tday\ty\n4.5\t\"red\"\t02/01/2024\t\n",
       }) {
    EXPECT_THAT(inputs_of(text), ElementsAre(2.5, 0, 1, 2)) << text;
  }
}

TEST(NewRows, WhatIsMissingOrUnknownIsNeutralAndHasANotice) {
  const std::string text = "x,colour,day\nNA,green,\n";
  EXPECT_THAT(inputs_of(text), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(new_rows(text).columns.notices,
              ElementsAre(HasSubstr("does not know, which counts as no category: \"green\""),
                          HasSubstr("mean: column \"x\" (1), column \"day\" (1)")));
}

TEST(NewRows, CategoriesThatDifferOnlyInLetterCaseMatchOnlyExactly) {
  const std::string json =
      Preprocessing(parsed("unit,x,y\nMb,1,a\nMB,3,b\n", {.target = "y", .infer = {}}), std::vector<int64_t>{0, 1})
          .json();
  EXPECT_THAT(inputs_of("unit,x\nMb,2\n", json), ElementsAre(0, 1, 0));
  EXPECT_THAT(inputs_of("unit,x\nmb,2\n", json), ElementsAre(0, 0, 0));
}

TEST(NewRows, NamesAndCategoriesMatchInAnyScriptsLetterCaseAndWithAccentsApart) {
  const std::string json = preprocessing_of("r\u00e9gion,x,y\nZ\u00fcrich,1,a\nМосква,3,b\n", "y");
  EXPECT_THAT(inputs_of("RE\u0301GION,x\nZu\u0308rich,2\n", json), ElementsAre(1, 0, 0));
  EXPECT_THAT(inputs_of("r\u00e9gion,x\nМОСКВА,2\n", json), ElementsAre(0, 1, 0));
  EXPECT_THAT(inputs_of("r\u00e9gion,x\nZurich,2\n", json), ElementsAre(0, 0, 0));
}

TEST(NewRows, WithNoHeaderTheyMatchByPlaceWithOrWithoutTheTarget) {
  const std::string json = preprocessing_of("1,0,10\n3,1,30\n", "2");
  EXPECT_THAT(inputs_of("4,0,50\n", json), ElementsAre(2, 3));
  EXPECT_THAT(inputs_of("4,50\n", json), ElementsAre(2, 3));
  EXPECT_THAT(new_rows("4,50\n", json).columns.notices, Contains(HasSubstr("without the target in column 2")));
  EXPECT_THAT(message_of<InputError>([&] { return new_rows("1,2,3,4\n", json); }), HasSubstr("it has 4 columns"));
}

TEST(NewRows, MistakesNameThePlace) {
  const auto refusal = [](const std::string& text) { return message_of<InputError>([&] { return new_rows(text); }); };
  EXPECT_THAT(refusal("x,day\n1,2024-01-01\n"), HasSubstr("new.csv: it has no column \"colour\""));
  EXPECT_THAT(refusal("x,colour,day\nbig,red,\n"), HasSubstr("new.csv:2: \"big\" in column \"x\" is not a number"));
  EXPECT_THAT(refusal("4.5,red,02/01/2024\n1,red,02/01/2024\n"), HasSubstr("override data.header=false"));
}

}  // namespace
}  // namespace hfta::tuner
