#include "tuner/data/table/values.h"

#include <fmt/format.h>

#include <bit>
#include <cmath>
#include <limits>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "search/random.h"
#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/base/suggest.h"
#include "tuner/base/unicode.h"
#include "tuner/data/table/cells.h"
#include "tuner/data/table/spellings.h"

namespace hfta::tuner {
namespace {

constexpr double kNoValue = std::numeric_limits<double>::quiet_NaN();
constexpr size_t kRowsSampledForDecimalMark = 1000;
constexpr size_t kFewCategories = 20;

// Counts of cells by the decimal mark that they can be read with.
struct DecimalMarkCounts {
  int64_t point = 0;
  int64_t comma = 0;
  std::optional<size_t> either;  // The first row, such as 1,234, that reads both ways and as different numbers.
};

DecimalMarkCounts count_marks(const Cells& cells, size_t rows) {
  DecimalMarkCounts marks;
  for (size_t row = 0; row < std::min(rows, cells.size()); ++row) {
    const std::string_view cell = cells[row];
    if (std::ranges::none_of(cell, [](char c) { return c == '.' || c == ','; })) continue;
    const bool point = parse_number(cell, '.').has_value();
    const bool comma = parse_number(cell, ',').has_value();
    if (point && comma && !marks.either) marks.either = row;
    if (point != comma) ++(point ? marks.point : marks.comma);
  }
  return marks;
}

bool holds_comma(const Cells& cells) {
  for (size_t row = 0; row < cells.size(); ++row) {
    if (cells[row].find(',') != std::string_view::npos) return true;
  }
  return false;
}

// Whether a column is text, even if many of its cells look like numbers.
bool is_text(const Cells& cells) {
  size_t numbers = 0;
  std::vector<std::string_view> texts;
  for (size_t row = 0; row < cells.size(); ++row) {
    if (is_number(cells[row])) {
      ++numbers;
    } else if (!is_missing_number(cells[row])) {
      texts.push_back(cells[row]);
    }
  }
  if (texts.empty()) return false;
  if (texts.size() >= numbers) return true;
  // Codes, such as tickets: 113803, PC 17599, A/5 21171.
  std::unordered_set<std::string_view> distinct(texts.begin(), texts.end());
  if (texts.size() * 10 > numbers && distinct.size() > kFewCategories) return true;
  // Levels, such as 0, 1, 2, 3+.
  for (size_t row = 0; row < cells.size() && distinct.size() <= kFewCategories; ++row) distinct.insert(cells[row]);
  return distinct.size() <= kFewCategories && texts.size() >= 5 && texts.size() * 50 >= numbers;
}

}  // namespace

size_t Column::missing() const {
  return std::ranges::count_if(values, [](double value) { return std::isnan(value); });
}

std::string level_of(double number) { return fmt::format("{}", number); }

void make_levels(Column& column) {
  const std::vector<double> distinct = distinct_values(column.values);
  for (const double value : distinct) column.categories.push_back(level_of(value));
  for (double& value : column.values) {
    if (!std::isnan(value)) value = static_cast<double>(std::ranges::lower_bound(distinct, value) - distinct.begin());
  }
}

std::vector<double> distinct_values(std::vector<double> values) {
  std::erase_if(values, [](double value) { return std::isnan(value); });
  std::ranges::sort(values);
  values.erase(std::unique(values.begin(), values.end()), values.end());
  return values;
}

uint64_t hash_value(uint64_t hash, double value) {
  return search::derive(hash, std::isnan(value) ? 1 : std::bit_cast<uint64_t>(value));
}

bool holds_only_numbers(const Cells& cells) {
  for (size_t row = 0; row < cells.size(); ++row) {
    if (!is_number(cells[row]) && !is_missing_number(cells[row])) return false;
  }
  return true;
}

ColumnReader::ColumnReader(Table& table, const DataSettings& settings, bool expects_commas)
    : table_(table), settings_(settings) {
  for (const TextColumn& column : table.columns) {
    const DecimalMarkCounts marks = count_marks(column.cells, kRowsSampledForDecimalMark);
    comma_votes_ += marks.comma - marks.point;
  }
  if (comma_votes_ == 0 && expects_commas) comma_votes_ = 1;
}

// The setting decides, then a column's own cells, then the rest of the table, then the separator.
char ColumnReader::decimal_mark(const TextColumn& column) {
  if (settings_.decimal) return *settings_.decimal;
  const bool has_comma = holds_comma(column.cells);
  if (!has_comma && comma_votes_ <= 0) return '.';
  const DecimalMarkCounts marks = count_marks(column.cells, column.cells.size());
  if (marks.point != marks.comma || !marks.either) return marks.comma > marks.point ? ',' : '.';
  const bool comma = comma_votes_ != 0 ? comma_votes_ > 0 : table_.separator != ',';
  const std::string_view cell = column.cells[*marks.either];
  const char mark = comma ? ',' : '.';
  table_.notices.push_back(fmt::format("{}: {} in {} was read as {}. If that is wrong, set `decimal: {}` under `data`.",
                                       table_.place(*marks.either), in_quotes(cell), column.label(),
                                       *parse_number(cell, mark), name_of_mark(comma ? '.' : ',')));
  return mark;
}

Column ColumnReader::read(const TextColumn& column) {
  const bool are_truths = settings_.infer.contains(Inference::kSpellings) && holds_truths(column.cells);
  return are_truths || is_text(column.cells) ? read_categories(column) : read_numbers(column);
}

Column ColumnReader::read_numbers(const TextColumn& column, std::string_view fix) {
  const char mark = decimal_mark(column);
  Column result{.name = column.name, .number = column.number, .notation = column.notation};
  result.values.reserve(column.cells.size());
  for (size_t row = 0; row < column.cells.size(); ++row) {
    const std::string_view cell = column.cells[row];
    const auto mistake = [&](std::string_view cause, std::string_view remedy) {
      return table_.mistake(row, column, cause, remedy);
    };
    const auto value = parse_number(cell, mark);
    if (value && std::abs(*value) > std::numeric_limits<float>::max()) {
      throw mistake("is too large to train on", "Keep numbers below 3e38, or leave the cell empty.");
    }
    if (!value && is_number(cell)) {
      throw mistake(
          settings_.decimal ? "has another decimal mark than `decimal` says" : "has another decimal mark than the rest",
          fmt::format("Write all the column's numbers with \"{}\".", mark));
    }
    if (!value && !is_missing_number(cell)) {
      throw mistake(
          "is not a number",
          !fix.empty() ? fix : "Correct it or, if it means that there is no value, list it in `missing` under `data`.");
    }
    result.values.push_back(value ? *value + 0.0 : kNoValue);  // The sum turns -0 into 0.
  }
  return result;
}

Column ColumnReader::read_categories(const TextColumn& column) {
  std::unordered_map<std::string_view, double> indices;
  for (size_t row = 0; row < column.cells.size(); ++row) {
    if (!is_absent(column.cells[row])) indices.try_emplace(column.cells[row]);
  }
  Column result{.name = column.name, .number = column.number};
  std::vector<std::pair<std::string, double*>> spellings;
  spellings.reserve(indices.size());
  for (auto& [cell, index] : indices) spellings.emplace_back(composed(cell), &index);
  std::ranges::sort(spellings);
  for (auto& [category, index] : spellings) {
    if (result.categories.empty() || result.categories.back() != category) {
      result.categories.push_back(std::move(category));
    }
    *index = static_cast<double>(result.categories.size() - 1);
  }
  for (size_t row = 0; row < column.cells.size(); ++row) {
    const auto found = indices.find(column.cells[row]);
    result.values.push_back(found == indices.end() ? kNoValue : found->second);
  }
  if (settings_.infer.contains(Inference::kSpellings)) merge_spellings(table_, column, result);
  return result;
}

bool ColumnReader::is_absent(std::string_view cell) const {
  const auto is_cell = [&](const std::string& word) { return caseless(word) == caseless(cell); };
  return is_missing(cell) && std::ranges::none_of(settings_.not_missing, is_cell);
}

Column ColumnReader::read_levels(const TextColumn& column) {
  // Long codes would lose their last digits as numbers.
  constexpr size_t kMostExactDigits = 15;
  bool is_exact = true;
  for (size_t row = 0; row < column.cells.size(); ++row) is_exact &= column.cells[row].size() <= kMostExactDigits;
  if (!is_exact || !holds_only_numbers(column.cells)) return read_categories(column);
  Column result = read_numbers(column);
  make_levels(result);
  return result;
}

}  // namespace hfta::tuner
