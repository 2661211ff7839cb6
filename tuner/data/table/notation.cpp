#include "tuner/data/table/notation.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_set>

#include "tuner/base/numbers.h"
#include "tuner/data/table/date_columns.h"
#include "tuner/data/table/values.h"

namespace hfta::tuner {
namespace {

constexpr size_t kFewValues = 10;  // So few may as well be categories or classes.

// Without letter case or a plural's "s", so that "1 Year" and "2 years" have the same.
std::string unit_of(std::string_view text) {
  std::string unit = caseless(text);
  if (unit.size() > 2 && unit.ends_with('s')) unit.pop_back();
  return unit;
}

struct Quantity {
  std::string_view number;
  std::string unit;
};

// A number, or a word for none, and then one word that starts with no digit or punctuation.
std::optional<Quantity> split_quantity(std::string_view cell) {
  constexpr size_t kLongestUnit = 16;
  if (is_number(cell)) return std::nullopt;
  const size_t space = cell.rfind(' ');
  const size_t start = space != std::string_view::npos ? space + 1 : cell.find_first_not_of("+-0123456789.,");
  if (start >= cell.size() || cell.size() - start > kLongestUnit) return std::nullopt;
  std::string_view number = cell.substr(0, start), unit = cell.substr(start);
  while (number.ends_with(' ')) number.remove_suffix(1);
  if (number.ends_with("\u00a0")) number.remove_suffix(2);
  if (unit.starts_with("\u00a0")) unit.remove_prefix(2);
  const auto is_letter = [](char c) { return (lower(c) >= 'a' && lower(c) <= 'z') || (c & 0x80) != 0; };
  if (unit.empty() || !is_letter(unit[0]) || number.empty()) return std::nullopt;
  // Without a space, "3A1" and "12e45f" are codes. A last digit is a power, as in "m2".
  if (space == std::string_view::npos && std::ranges::any_of(unit.substr(0, unit.size() - 1), is_digit))
    return std::nullopt;
  if (!is_number(number) && !is_missing_number(number)) return std::nullopt;
  return Quantity{number, unit_of(unit)};
}

void remove_unit(TextColumn& column, const std::string& unit) {
  column.notation.unit = unit;
  column.cells.rewrite([&](std::string_view cell) {
    const std::optional<Quantity> quantity = split_quantity(cell);
    if (quantity && quantity->unit == unit) return quantity->number;
    return !is_number(cell) && unit_of(cell) == unit ? "" : cell;
  });
}

void infer_unit(Table& table, TextColumn& column, size_t least_values) {
  constexpr size_t kMostUnits = 3;
  std::set<std::string> units, others;
  std::unordered_set<std::string_view> numbers;
  size_t with_unit = 0, without = 0;
  for (size_t row = 0; row < table.rows(); ++row) {
    const std::string_view cell = column.cells[row];
    if (const std::optional<Quantity> quantity = split_quantity(cell)) {
      units.insert(quantity->unit);
      numbers.insert(quantity->number);
      ++with_unit;
    } else if (is_number(cell)) {
      ++without;
    } else if (!is_missing_number(cell)) {
      others.insert(unit_of(cell));
    }
    if (units.size() > kMostUnits || others.size() > kMostUnits || without * 2 > table.rows()) return;
  }
  if (with_unit <= without || numbers.size() < least_values || !std::ranges::includes(units, others)) return;
  if (holds_dates(column.cells)) return;  // Such as "6:00 PM" or "2024 May".
  if (units.size() == 1) {
    remove_unit(column, *units.begin());
    table.notices.push_back(
        fmt::format("{}: {} holds numbers, in the unit {}.", table.file, column.label(), in_quotes(*units.begin())));
  } else if (numbers.size() > kFewValues) {
    std::vector<std::string> names(units.size());
    std::ranges::transform(units, names.begin(), in_quotes);
    table.warnings.push_back(
        fmt::format("{}: {} mixes the units {}, so it is read as text. Write it in one unit, or say what it holds in "
                    "`columns` under `data`.",
                    table.file, column.label(), list_names(names)));
  }
}

// Such as 99, -999 and 9999.9.
bool is_all_nines(double number) {
  return std::abs(number) >= 99 && level_of(std::abs(number)).find_first_not_of("9.") == std::string::npos;
}

void remove_sentinels(TextColumn& column, const std::vector<double>& sentinels) {
  column.notation.sentinels = sentinels;
  column.cells.rewrite([&](std::string_view cell) {
    const std::optional<double> number = any_number(cell);
    return number && std::ranges::count(sentinels, *number) > 0 ? "" : cell;
  });
}

void infer_sentinels(Table& table, TextColumn& column, size_t least_values) {
  constexpr double kSpansAway = 3;
  std::map<double, size_t> nines;
  for (size_t row = 0; row < table.rows(); ++row) {
    if (column.cells[row].find("99") == std::string_view::npos) continue;
    if (const auto number = any_number(column.cells[row]); number && is_all_nines(*number)) ++nines[*number];
  }
  if (nines.empty() || !holds_only_numbers(column.cells)) return;
  std::vector<double> others;
  for (size_t row = 0; row < table.rows(); ++row) {
    if (const auto number = any_number(column.cells[row]); number && !nines.contains(*number))
      others.push_back(*number);
  }
  others = distinct_values(std::move(others));
  if (others.size() < least_values) return;
  const double least = others.front(), most = others.back(), margin = kSpansAway * (most - least);
  std::vector<double> sentinels;
  size_t rows = 0;
  for (const auto& [number, count] : nines) {
    // A single high value may be a true outlier.
    if (!(number < 0 && least >= 0) && number >= least - margin && (number <= most + margin || count < 2)) continue;
    sentinels.push_back(number);
    rows += count;
  }
  if (sentinels.empty()) return;
  remove_sentinels(column, sentinels);
  table.notices.push_back(
      fmt::format("{}: {} in {} means no value ({}), since the others run from {} to {}. If it is one, set the column "
                  "to `number` in "
                  "`columns` under `data`, or for a target set `infer: {{sentinels: false}}`.",
                  table.file, fmt::join(sentinels, " or "), column.label(), counted(rows, "row"), least, most));
}

}  // namespace

void infer_notations(Table& table, size_t target, const std::map<size_t, ColumnUse>& chosen,
                     const DataSettings& settings) {
  for (TextColumn& column : table.columns) {
    const auto use = chosen.find(column.number);
    const bool is_target = &column == &table.columns[target];
    if (use != chosen.end() && use->second != ColumnUse::kNumber) continue;
    if (is_target && settings.task == TaskKind::kClassification) continue;
    const size_t least_values = is_target && !settings.task ? kFewValues + 1 : 2;
    if (settings.infer.contains(Inference::kUnits)) infer_unit(table, column, least_values);
    if (settings.infer.contains(Inference::kSentinels) && use == chosen.end())
      infer_sentinels(table, column, least_values);
  }
}

void remove_notation(TextColumn& column, const Notation& notation) {
  if (!notation.unit.empty()) remove_unit(column, notation.unit);
  if (!notation.sentinels.empty()) remove_sentinels(column, notation.sentinels);
}

}  // namespace hfta::tuner
