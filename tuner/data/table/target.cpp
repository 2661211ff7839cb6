#include "tuner/data/table/target.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/base/suggest.h"
#include "tuner/base/unicode.h"
#include "tuner/data/table/cells.h"
#include "tuner/data/table/spellings.h"

namespace hfta::tuner {
namespace {

void check_has_classes(const Column& target, std::string_view key, const DataSettings& settings) {
  if (!target.categories.empty()) return;
  throw InputError(
      fmt::format("{}regression has no use for `{}`.\nRemove it, or set `task: classification`.", settings.at(), key));
}

// By its text, as a number, or in any letter case.
size_t find_class(const Column& target, const std::string& name, std::string_view key, const DataSettings& settings) {
  const std::vector<std::string>& classes = target.categories;
  const std::optional<double> number = parse_number(name, '.');
  auto found = std::ranges::find(classes, composed(name));
  if (found == classes.end() && number) found = std::ranges::find(classes, level_of(*number));
  if (found == classes.end() && !number) found = std::ranges::find(classes, folded(name), folded);
  if (found == classes.end() && truth_of(name)) found = std::ranges::find(classes, truth_of(name), truth_of);
  if (found != classes.end()) return found - classes.begin();
  std::vector<std::string> shown(classes.size());
  std::ranges::transform(classes, shown.begin(), in_quotes);
  throw InputError(fmt::format("{}`{}` names {}, which is not a class.\nThe classes are: {}.", settings.at(), key,
                               in_quotes(name), list_names(shown)));
}

constexpr size_t kLeastDoubtfulClasses = 4;
constexpr size_t kMostInferredClasses = 20;
constexpr size_t kMostDoubtfulClasses = 200;

template <typename Predicate>
std::vector<size_t> columns_where(const Table& table, Predicate matches) {
  std::vector<size_t> found;
  for (size_t i = 0; i < table.columns.size(); ++i) {
    if (matches(table.columns[i])) found.push_back(i);
  }
  return found;
}

InputError unknown_column(const Table& table, const std::string& wanted, std::string_view purpose,
                          const DataSettings& settings) {
  std::string start = fmt::format("{}{} has no column {} {}.\n", settings.at(), table.file, in_quotes(wanted), purpose);
  for (const std::string& notice : table.notices) start += notice + "\n";  // A wrong guess may be the cause.
  const size_t last = table.columns.back().number;
  if (!table.has_header) {
    return InputError(
        fmt::format("{}Its first row looks like data: give the column's number, from 1 to {}, or set `header: true`.",
                    start, last));
  }
  std::vector<std::string> names;
  std::vector<std::string> shown;
  for (const TextColumn& column : table.columns) {
    names.push_back(column.name);
    shown.push_back(in_quotes(column.name));
  }
  const auto nearest = nearest_name(wanted, names);
  return InputError(fmt::format("{}{}Give a number from 1 to {}, or one of: {}.", start,
                                nearest ? "Did you mean " + in_quotes(*nearest) + "? " : "", last, list_names(shown)));
}

bool numbers_are_classes(Table& table, const TextColumn& column, const std::vector<double>& distinct) {
  if (distinct.size() == 2) return true;
  const bool whole = std::ranges::all_of(distinct, [](double value) { return value == std::floor(value); });
  if (!whole || distinct.size() * 2 > table.rows()) return false;
  if (distinct.size() > kMostInferredClasses && distinct.size() <= kMostDoubtfulClasses) {
    table.notices.push_back(fmt::format(
        "{}: the target, {}, has {} different whole numbers. If they are classes, set `task: classification`.",
        table.file, column.label(), distinct.size()));
  }
  if (distinct.size() >= kLeastDoubtfulClasses && distinct.size() <= kMostInferredClasses) {
    table.notices.push_back(fmt::format(
        "{}: the target's whole numbers, {} to {}, are taken for classes. If they are counts or amounts, set `task: "
        "regression` under `data`.",
        table.file, distinct.front(), distinct.back()));
  }
  return distinct.size() <= kMostInferredClasses;
}

}  // namespace

size_t find_column(const Table& table, const std::string& wanted, std::string_view purpose,
                   const DataSettings& settings) {
  auto found = columns_where(table, [&](const TextColumn& column) { return column.name == wanted; });
  if (found.empty()) {
    found = columns_where(table, [&](const TextColumn& column) { return std::to_string(column.number) == wanted; });
  }
  if (found.empty() && !is_number(wanted)) {
    found = columns_where(table, [&](const TextColumn& column) { return folded(column.name) == folded(wanted); });
  }
  if (found.empty()) throw unknown_column(table, wanted, purpose, settings);
  if (found.size() > 1) {
    throw InputError(fmt::format("{}columns {} and {} of {} are both named {}.\nGive the column's number instead.",
                                 settings.at(), table.columns[found[0]].number, table.columns[found[1]].number,
                                 table.file, in_quotes(wanted)));
  }
  return found.front();
}

size_t find_target(const Table& table, const DataSettings& settings) {
  return settings.target ? find_column(table, *settings.target, "to be the target", settings)
                         : table.columns.size() - 1;
}

void remove_rows_without_target(Table& table, size_t target, const ColumnReader& reader) {
  const TextColumn& column = table.columns[target];
  std::vector<bool> missing(table.rows());
  size_t numbers = 0;
  for (size_t row = 0; row < table.rows(); ++row) numbers += is_number(column.cells[row]) ? 1 : 0;
  const bool are_numbers = numbers > 0 && holds_only_numbers(column.cells);
  for (size_t row = 0; row < table.rows(); ++row) {
    missing[row] = are_numbers ? is_missing_number(column.cells[row]) : reader.is_absent(column.cells[row]);
  }
  const size_t count = std::count(missing.begin(), missing.end(), true);
  if (count == 0) return;
  const size_t first = std::find(missing.begin(), missing.end(), true) - missing.begin();
  if (count == table.rows()) {
    throw InputError(fmt::format("{}: the target, {}, has no values.\nName another with `target` under `data`.",
                                 table.place(first), column.label()));
  }
  const std::string_view cell = column.cells[first];
  const std::string news = fmt::format("{}: left out {} with no target, such as this one with {}.", table.place(first),
                                       counted(count, "row"), in_quotes(cell));
  if (are_numbers || cell.empty()) {
    table.notices.push_back(news);
  } else {
    table.warnings.push_back(
        fmt::format("{} If that is a class, set `not_missing: [{}]` under `data`.", news, in_quotes(cell)));
  }
  table.remove(missing);
}

Column read_target(Table& table, size_t target, ColumnReader& reader, const DataSettings& settings) {
  const TextColumn& text = table.columns[target];
  Column column;
  if (settings.task == TaskKind::kRegression) {
    column = reader.read_numbers(text, "Correct it or, if the target holds classes, set `task: classification`.");
  } else if (settings.task && !holds_only_numbers(text.cells)) {
    column = reader.read_categories(text);
  } else {
    column = reader.read(text);
  }
  // Classes such as "-" and "None" alone would read as missing numbers.
  if (column.missing() > 0) column = reader.read_categories(text);

  const std::vector<double> distinct = distinct_values(column.values);
  if (distinct.size() < 2) {
    throw InputError(fmt::format("{}: the target, {}, is {} in every row.\nName another with `target` under `data`.",
                                 table.place(0), text.label(), in_quotes(text.cells[0])));
  }
  if (column.categories.empty()) {
    const bool classes =
        settings.task ? settings.task == TaskKind::kClassification : numbers_are_classes(table, text, distinct);
    if (!classes) return column;
    make_levels(column);
  }
  if (distinct.size() > kMostInferredClasses && distinct.size() * 2 > table.rows()) {
    throw InputError(
        fmt::format("{}: the target, {}, has {} different values in {} rows, which is too many for classes.\n"
                    "Name another with `target` under `data` or, if it holds amounts, set `task: regression`.",
                    table.place(0), text.label(), distinct.size(), table.rows()));
  }
  return column;
}

std::vector<int64_t> count_classes(const Column& target, std::span<const int64_t> rows) {
  std::vector<int64_t> counts(target.categories.size());
  for (const int64_t row : rows) ++counts[static_cast<size_t>(target.values[row])];
  return counts;
}

void put_positive_last(Column& target, const DataSettings& settings) {
  if (!settings.positive) return;
  check_has_classes(target, "positive", settings);
  if (target.categories.size() != 2) {
    throw InputError(fmt::format("{}`positive` is for two classes, but the target has {}.\nRemove it.", settings.at(),
                                 target.categories.size()));
  }
  if (find_class(target, *settings.positive, "positive", settings) == 1) return;
  std::ranges::reverse(target.categories);
  for (double& value : target.values) value = 1 - value;
}

std::vector<double> weigh_classes(const Column& target, std::span<const int64_t> rows, const DataSettings& settings) {
  if (!settings.balances_classes && settings.class_weights.empty()) return {};
  check_has_classes(target, "class_weights", settings);
  std::vector<double> weights;
  for (const int64_t count : count_classes(target, rows)) {
    const auto even_share = static_cast<double>(rows.size()) / static_cast<double>(target.categories.size());
    weights.push_back(settings.balances_classes && count > 0 ? even_share / static_cast<double>(count) : 1);
  }
  for (const auto& [name, weight] : settings.class_weights) {
    weights[find_class(target, name, "class_weights", settings)] = weight;
  }
  return weights;
}

}  // namespace hfta::tuner
