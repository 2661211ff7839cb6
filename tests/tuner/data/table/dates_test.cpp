#include "tuner/data/table/dates.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <ctime>

#include "tests/tuner/data/table/tables.h"

namespace hfta::tuner {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsNan;

constexpr double kLastOfJanuary2024 = 19753;  // Days since 1970 began.

std::optional<double> days_in(const char* cell, DateOrder order = DateOrder::kDayFirst) {
  const std::optional<WrittenDate> date = parse_date(cell);
  return date ? date->days(order) : std::nullopt;
}

std::vector<double> read_days(const std::string& first, const std::string& second, const DataSettings& settings = {}) {
  return parsed(fmt::format("day,y\n{},a\n{},b\n", first, second), settings).inputs.at(0).values;
}

TEST(Dates, AreReadAsPeopleWriteThem) {
  for (const char* cell : {"2024-01-31", "2024/1/31", "2024.01.31", "20240131", "31.01.2024", "31/1/24", "31-Jan-24",
                           "31 January 2024", "Jan 31, 2024", "Wednesday, January 31st, 2024", "2024-01-31 00:00:00"}) {
    EXPECT_EQ(days_in(cell), kLastOfJanuary2024) << cell;
  }
  for (const char* cell : {"2024-01-31T18:00:00Z", "2024-01-31 18:00", "2024-01-31T19:30:00.000+01:30",
                           "31/01/2024 6:00 PM", "Wed, 31 Jan 2024 13:00:00 -0500", "2024-01-31 18:00:00 UTC"}) {
    EXPECT_EQ(days_in(cell), kLastOfJanuary2024 + 0.75) << cell;
  }
  for (const char* cell : {"2024-02", "02/2024", "Feb 2024"}) EXPECT_EQ(days_in(cell), kLastOfJanuary2024 + 1) << cell;
  EXPECT_EQ(days_in("12:00 am"), 0);
  EXPECT_EQ(days_in("36:00:00"), 1.5);
  EXPECT_EQ(days_in("1969-12-31"), -1);
  for (const char* cell : {"", ":", "May", "10-19", "1.2.10", "2023-02-29", "2024-13-01", "12:60", "192.168.0.1",
                           "555-123-4567", "A/5 21171", "2024-01-31 25:00", "2024-01-31 note", "1:2"}) {
    EXPECT_FALSE(parse_date(cell)) << cell;
  }
}

RC_GTEST_PROP(Dates, ReadBackWhatStrftimeWrote, ()) {
  const time_t moment = *rc::gen::resize(100, rc::gen::inRange<time_t>(-2'000'000'000, 4'000'000'000));
  const auto [form, order] = *rc::gen::element(
      std::pair("%Y-%m-%dT%H:%M:%S", DateOrder::kAuto), std::pair("%d.%m.%Y %H:%M:%S", DateOrder::kDayFirst),
      std::pair("%m/%d/%Y %I:%M:%S %p", DateOrder::kMonthFirst), std::pair("%a, %d %b %Y %T %z", DateOrder::kAuto));
  std::tm parts{};
  std::array<char, 64> text{};
  std::strftime(text.data(), text.size(), form, gmtime_r(&moment, &parts));
  RC_ASSERT(std::llround(days_in(text.data(), order).value_or(0) * 86400) == moment);
}

TEST(Dates, TheirOrderFollowsTheSettingThenTheColumnThenTheTable) {
  const auto february_first = kLastOfJanuary2024 + 1, january_second = kLastOfJanuary2024 - 29;
  EXPECT_THAT(read_days("01/02/2024", "31/01/2024"), ElementsAre(february_first, kLastOfJanuary2024));
  EXPECT_THAT(read_days("01/02/2024", "01/31/2024"), ElementsAre(january_second, kLastOfJanuary2024));
  EXPECT_THAT(read_days("01.02.2024", "NaT"), ElementsAre(february_first, IsNan()));
  EXPECT_THAT(read_days("01/02/2024", "", {.dates = DateOrder::kMonthFirst}), ElementsAre(january_second, IsNan()));
  const Columns two = parsed("from,to,y\n01/02/2024,01/31/2024,a\n01/02/2024,,b\n");
  EXPECT_THAT(two.inputs[0].values, ElementsAre(january_second, january_second));
  EXPECT_THAT(two.notices, Contains(HasSubstr("dates became numbers: \"from\", \"to\"")));
}

TEST(Dates, WhatIsUnclearOrWrongIsRefusedWithTheKeyThatSettlesIt) {
  const std::string unclear = "day,y\n01/01/2024,a\n01/02/2024,b\n";
  EXPECT_EQ(refusal_of_table(unclear),
            "t.csv:3: \"01/02/2024\" in column \"day\" can be read as more than one date, and no other row tells "
            "which.\nSet `dates: day_first` or `dates: month_first` under `data`, or `dates: text` if these are not "
            "dates.");
  EXPECT_EQ(parsed(unclear, {.dates = DateOrder::kText}).inputs[0].categories.size(), 2U);
  EXPECT_THAT(refusal_of_table("day,y\n31/01/2024,a\n30/01/2024,a\n01/31/2024,b\n"),
              HasSubstr("t.csv:4: \"01/31/2024\" in column \"day\" is no date in the order day_first"));
  const std::string slip = table_of("day,y", 28, [](int row) {
    return fmt::format("{},{}", row == 5 ? "soon" : fmt::format("2024-02-{:02}", row + 1), row % 2);
  });
  EXPECT_THAT(refusal_of_table(slip), HasSubstr("t.csv:7: \"soon\" in column \"day\" is not a date"));
  EXPECT_EQ(parsed(slip, {.missing = {"soon"}}).inputs[0].missing(), 1U);
}

}  // namespace
}  // namespace hfta::tuner
