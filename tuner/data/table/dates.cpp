#include "tuner/data/table/dates.h"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <span>

#include "tuner/data/table/cells.h"

namespace hfta::tuner {
namespace {

constexpr std::array<std::string_view, 12> kMonths = {"january",   "february", "march",    "april",
                                                      "may",       "june",     "july",     "august",
                                                      "september", "october",  "november", "december"};
constexpr std::array<std::string_view, 7> kWeekdays = {"monday", "tuesday",  "wednesday", "thursday",
                                                       "friday", "saturday", "sunday"};
constexpr std::string_view kDigits = "0123456789";
constexpr double kSecondsInADay = 86400;

// Takes the parts of a text off its front.
class DateScanner {
 public:
  explicit DateScanner(std::string_view text) : rest_(text) {}

  [[nodiscard]] bool is_done() const { return rest_.empty(); }
  std::string_view digits() { return take(std::ranges::find_if_not(rest_, is_digit) - rest_.begin()); }
  std::string_view letters() {
    const auto is_letter = [](char c) { return lower(c) >= 'a' && lower(c) <= 'z'; };
    return take(std::ranges::find_if_not(rest_, is_letter) - rest_.begin());
  }
  std::string_view any_of(std::string_view marks) {
    return take(std::min(rest_.find_first_not_of(marks), rest_.size()));
  }
  // `word` is in lower case, and the text may be in any.
  bool skip(std::string_view word) {
    return std::ranges::equal(rest_.substr(0, word.size()), word, {}, lower) && !take(word.size()).empty();
  }
  void skip_spaces() {
    while (skip(" ") || skip("\u202f") || skip("\u00a0")) {
    }
  }

 private:
  std::string_view take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  std::string_view rest_;
};

int value_of_digits(std::string_view digits) {
  int value = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), value);
  return value;
}

// The position, from 1, of the name that the word spells in full or abbreviates to three or more letters. 0 for none.
int place_of_name(std::string_view word, std::span<const std::string_view> names) {
  const auto found = std::ranges::find_if(names, [&](std::string_view name) {
    return word.size() >= 3 && std::ranges::equal(word, name.substr(0, word.size()), {}, lower);
  });
  return found == names.end() ? 0 : static_cast<int>(found - names.begin()) + 1;
}

// From 1969 to 2068, as in strptime.
int year_of_two_digits(int year) { return year + (year < 69 ? 2000 : 1900); }

// What follows a time: nothing, Z, UTC, +01:00 or GMT-0500. Gives its seconds ahead of UTC.
std::optional<int> parse_zone(DateScanner text) {
  text.skip_spaces();
  if (!text.skip("z") && !text.skip("utc")) text.skip("gmt");
  if (text.is_done()) return 0;
  const int sign = text.skip("+") ? 1 : text.skip("-") ? -1 : 0;
  const std::string_view digits = text.digits();
  const std::string_view minutes = digits.size() == 4 ? digits.substr(2) : text.skip(":") ? text.digits() : "00";
  text.skip(" utc");
  if (sign == 0 || digits.empty() || digits.size() == 3 || digits.size() > 4) return std::nullopt;
  if (minutes.size() != 2 || !text.is_done()) return std::nullopt;
  return sign * (value_of_digits(digits.substr(0, 2)) * 3600 + value_of_digits(minutes) * 60);
}

// Seconds since midnight, from 9:05, 09:05:30.25 or 9:05 PM, and any zone.
std::optional<double> parse_time(DateScanner text, int most_hours) {
  const std::string_view hour_digits = text.digits();
  const std::string_view minutes = text.skip(":") ? text.digits() : "";
  const std::string_view whole_seconds = text.skip(":") ? text.digits() : "00";
  if (hour_digits.empty() || hour_digits.size() > 3 || minutes.size() != 2 || whole_seconds.size() != 2) {
    return std::nullopt;
  }
  double seconds = value_of_digits(whole_seconds);
  if (text.skip(".") || text.skip(",")) {
    double unit = 1;
    for (const char digit : text.digits()) seconds += (digit - '0') * (unit /= 10);
  }
  text.skip_spaces();
  int hours = value_of_digits(hour_digits);
  if (const bool is_pm = text.skip("pm") || text.skip("p.m."); is_pm || text.skip("am") || text.skip("a.m.")) {
    if (hours > 12) return std::nullopt;
    hours = hours % 12 + (is_pm ? 12 : 0);
  }
  const std::optional<int> zone = parse_zone(text);
  if (!zone || hours > most_hours || value_of_digits(minutes) > 59 || seconds >= 61) return std::nullopt;
  return hours * 3600 + value_of_digits(minutes) * 60 + seconds - *zone;
}

// The numbers of a day, and its month if that has a name.
struct DayParts {
  std::array<std::string_view, 3> numbers;
  size_t count = 0;
  int month = 0;
  char separator = 0;  // After the first number.
};

std::optional<DayParts> split_day(DateScanner text) {
  DayParts parts;
  while (!text.is_done()) {
    if (const std::string_view digits = text.digits(); !digits.empty()) {
      if (parts.count == parts.numbers.size()) return std::nullopt;
      parts.numbers[parts.count++] = digits;
      for (const char* ending : {"st", "nd", "rd", "th"}) text.skip(ending);
    } else if (const std::string_view word = text.letters(); parts.month == 0 && place_of_name(word, kMonths) > 0) {
      parts.month = place_of_name(word, kMonths);
    } else if (place_of_name(word, kWeekdays) == 0 && word != "T" && word != "at" && word != "of") {
      return std::nullopt;
    }
    const std::string_view marks = text.any_of(" ,-./");
    if (parts.count == 1 && !marks.empty()) parts.separator = marks[0];
  }
  return parts;
}

std::optional<WrittenDate> clear_date(std::string_view year, int month, std::string_view day) {
  if ((year.size() != 4 && year.size() != 2) || day.size() > 2) return std::nullopt;
  const int number = value_of_digits(year);
  return WrittenDate{.fields = {year.size() == 2 ? year_of_two_digits(number) : number, month, value_of_digits(day)}};
}

std::optional<WrittenDate> parse_day(std::string_view text) {
  const std::optional<DayParts> parts = split_day(DateScanner(text));
  if (!parts) return std::nullopt;
  const auto& [a, b, c] = parts->numbers;
  if (parts->month > 0) {
    if (parts->count == 1 && a.size() == 4) return clear_date(a, parts->month, "1");
    if (parts->count != 2) return std::nullopt;
    return a.size() == 4 ? clear_date(a, parts->month, b) : clear_date(b, parts->month, a);
  }
  if (parts->count == 1 && a.size() == 8)
    return clear_date(a.substr(0, 4), value_of_digits(a.substr(4, 2)), a.substr(6));
  const char separator = parts->separator;
  if (separator != '-' && separator != '/' && separator != '.') return std::nullopt;
  if (parts->count == 2 && separator != '.' && a.size() + b.size() == 6) {  // 2024-01 or 01/2024
    if (a.size() == 4) return clear_date(a, value_of_digits(b), "1");
    return b.size() == 4 ? clear_date(b, value_of_digits(a), "1") : std::nullopt;
  }
  if (parts->count != 3 || b.size() > 2) return std::nullopt;
  if (a.size() == 4) return clear_date(a, value_of_digits(b), c);
  // 1.2.10 is a version.
  const bool is_short = c.size() == 2 && (separator != '.' || a.size() + b.size() == 4);
  if (a.size() > 2 || (c.size() != 4 && !is_short)) return std::nullopt;
  return WrittenDate{.form = is_short ? WrittenDate::Form::kShort : WrittenDate::Form::kUnclear,
                     .fields = {value_of_digits(a), value_of_digits(b), value_of_digits(c)},
                     .separator = separator};
}

}  // namespace

std::optional<double> WrittenDate::days(DateOrder order) const {
  auto [year, month, day] = fields;
  if (form == Form::kUnclear && order == DateOrder::kYearFirst) return std::nullopt;
  if (form != Form::kClear && order != DateOrder::kYearFirst) std::swap(year, day);
  if (form != Form::kClear && order == DateOrder::kMonthFirst) std::swap(month, day);
  if (form == Form::kShort) year = year_of_two_digits(year);
  const std::chrono::year_month_day date = std::chrono::year(year) / month / day;
  if (!date.ok()) return std::nullopt;
  return static_cast<double>(std::chrono::sys_days(date).time_since_epoch().count()) + seconds / kSecondsInADay;
}

std::optional<WrittenDate> parse_date(std::string_view cell) {
  constexpr int kMostHoursAlone = 999;  // A time with no day may be a duration.
  const size_t colon = cell.find(':');
  // Where the hour starts. If only digits come before the colon, npos + 1 wraps to 0.
  const size_t time = colon == std::string_view::npos ? colon : cell.substr(0, colon).find_last_not_of(kDigits) + 1;
  std::optional<WrittenDate> date = time == 0 ? WrittenDate() : parse_day(cell.substr(0, time));
  if (date && time != std::string_view::npos) {
    const std::optional<double> seconds = parse_time(DateScanner(cell.substr(time)), time == 0 ? kMostHoursAlone : 24);
    if (!seconds) return std::nullopt;
    date->seconds = *seconds;
  }
  const auto fits = [&](DateOrder order) { return date->days(order).has_value(); };
  return date && std::ranges::any_of(kDateOrders, fits) ? date : std::nullopt;
}

}  // namespace hfta::tuner
