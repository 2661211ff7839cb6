#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "tuner/sweep/data_settings.h"

namespace hfta::tuner {

// A date, a time of day or both, as a cell has it. docs/data.md lists the spellings.
struct WrittenDate {
  enum class Form {
    kClear,    // The fields are the year, the month and the day.
    kUnclear,  // As in 01/02/2024: they are as written, and the last is the year.
    kShort,    // As in 01/02/24, where the first may be the year too.
  };

  Form form = Form::kClear;
  std::array<int, 3> fields = {1970, 1, 1};
  char separator = 0;  // Of an unclear date.
  double seconds = 0;  // Since that day's midnight, in UTC if it names a zone.

  // Days since the start of 1970, or nothing if there is no such day. A clear date ignores the order.
  [[nodiscard]] std::optional<double> days(DateOrder order) const;
};

// Nothing unless the cell is a valid date in some order. A plain number counts only if it is like 20240131.
[[nodiscard]] std::optional<WrittenDate> parse_date(std::string_view cell);

// The orders that a date can be read in.
inline constexpr std::array kDateOrders = {DateOrder::kDayFirst, DateOrder::kMonthFirst, DateOrder::kYearFirst};

}  // namespace hfta::tuner
