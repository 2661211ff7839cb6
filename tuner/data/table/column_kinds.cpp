#include "tuner/data/table/column_kinds.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <unordered_set>

namespace hfta::tuner {
namespace {

constexpr size_t kLeastRowsToTell = 20;

bool is_named_as_identifier(const Column& column, bool has_header) {
  const std::string name = folded(column.name);
  if (name.empty() || name == "#") return has_header;
  if (name == "id" || name == "index" || name == "unnamed:0" || name == "rownames" || name == "rownumber") return true;
  const bool has_ending = name.ends_with("id") && column.name.size() > 2;
  return has_ending && (column.name.ends_with("Id") || column.name.ends_with("ID") ||
                        folded(column.name.substr(column.name.size() - 3)) == "id");
}

bool has_unique_whole_numbers(const Column& column) {
  std::unordered_set<double> seen;
  return !column.dates && std::ranges::all_of(column.values, [&](double value) {
    return value == std::floor(value) && seen.insert(value).second;
  });
}

}  // namespace

bool is_named_identifier(const Column& column, bool has_header) {
  return is_named_as_identifier(column, has_header) && has_unique_whole_numbers(column);
}

bool has_values_of_identifier(const Column& column) {
  constexpr double kUnlikelyRepeats = 7;  // Where so many are expected, there is none once in a thousand times.
  const std::vector<double>& values = column.values;
  if (!column.categories.empty() || values.size() < kLeastRowsToTell || !has_unique_whole_numbers(column)) return false;
  if (std::ranges::is_sorted(values) && level_of(values.front()).size() == level_of(values.back()).size()) return true;
  std::vector<double> gaps = distinct_values(values);
  std::adjacent_difference(gaps.begin(), gaps.end(), gaps.begin());
  std::ranges::sort(gaps);
  const double usual_gap = gaps[gaps.size() / 2] / std::numbers::ln2;  // The mean of random gaps with this median.
  return static_cast<double>(values.size()) / (2 * usual_gap) >= kUnlikelyRepeats;
}

bool holds_codes(const TextColumn& text) {
  const std::string name = folded(text.name);
  const auto ends_name = [&](const char* word) { return name.ends_with(word); };
  const bool is_postal = std::ranges::any_of(std::array{"zip", "zipcode", "postcode", "postalcode"}, ends_name);
  size_t length = 0;
  bool is_padded = false;
  for (size_t row = 0; row < text.cells.size(); ++row) {
    const std::string_view cell = text.cells[row];
    if (is_missing_number(cell)) continue;
    if (!std::ranges::all_of(cell, is_digit) || (length > 0 && cell.size() != length && !is_postal)) return false;
    length = cell.size();
    is_padded |= length > 1 && cell[0] == '0';
  }
  return is_padded || (is_postal && length > 0);
}

bool is_in_time_order(const Column& column) {
  constexpr size_t kStepsPerRun = 15;
  if (!column.dates || column.missing() > 0) return false;
  const auto [first, last] = std::ranges::minmax(column.values);
  if (first >= 0 && last < 1) return false;  // Times of day.
  size_t forwards = 0, backwards = 0;
  for (size_t row = 1; row < column.values.size(); ++row) {
    forwards += column.values[row] > column.values[row - 1] ? 1 : 0;
    backwards += column.values[row] < column.values[row - 1] ? 1 : 0;
  }
  const auto [against, along] = std::minmax(forwards, backwards);
  return along >= kStepsPerRun * against && distinct_values(column.values).size() >= kLeastRowsToTell;
}

}  // namespace hfta::tuner
