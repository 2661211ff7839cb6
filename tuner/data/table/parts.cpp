#include "tuner/data/table/parts.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace hfta::tuner {
namespace {

// From that of 1 January 1970.
constexpr std::array<std::string_view, 7> kWeekdayParts = {"thursday", "friday",  "saturday", "sunday",
                                                           "monday",   "tuesday", "wednesday"};
constexpr double kDaysInAYear = 365.2425;

double weekday_of(double days) { return std::floor(days) - 7 * std::floor(days / 7); }

}  // namespace

std::vector<std::string> date_parts(const Column& column) {
  constexpr size_t kLeastDays = 14;
  constexpr double kNearlyAYear = 350;
  std::vector<double> days, times, weekdays;
  for (const double value : distinct_values(column.values)) {
    days.push_back(std::floor(value));
    times.push_back(std::round((value - days.back()) * 24 * 60));
    weekdays.push_back(weekday_of(value));
  }
  days = distinct_values(std::move(days));
  std::vector<std::string> parts;
  // Midnight has two times in UTC, where clocks change for the summer.
  if (distinct_values(std::move(times)).size() > 2 && days.size() > 1) parts = {"day_sin", "day_cos"};
  if (days.size() < kLeastDays) return parts;
  const double span = days.back() - days.front();
  const bool is_monthly = span > 20 * static_cast<double>(days.size());
  if (!is_monthly && distinct_values(std::move(weekdays)).size() > 1) {
    parts.insert(parts.end(), kWeekdayParts.begin(), kWeekdayParts.end());
  }
  if (span >= kNearlyAYear) parts.insert(parts.end(), {"year_sin", "year_cos"});
  return parts;
}

std::function<double(double)> part_named(const std::string& name) {
  if (name == kMissingPart) return [](double value) { return std::isnan(value) ? 1.0 : 0.0; };
  if (const auto day = std::ranges::find(kWeekdayParts, name); day != kWeekdayParts.end()) {
    return [index = static_cast<double>(day - kWeekdayParts.begin())](double days) {
      return weekday_of(days) == index ? 1.0 : 0.0;
    };
  }
  for (const auto& [cycle, period] : {std::pair<std::string, double>("day", 1), {"year", kDaysInAYear}}) {
    const double turn = 2 * std::numbers::pi / period;
    if (name == cycle + "_sin") return [turn](double days) { return std::sin(days * turn); };
    if (name == cycle + "_cos") return [turn](double days) { return std::cos(days * turn); };
  }
  throw InputError("the model has an input of the unknown kind " + in_quotes(name) + ".\nUse a newer hfta-tune.");
}

}  // namespace hfta::tuner
