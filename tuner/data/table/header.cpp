#include "tuner/data/table/table.h"

#include <fmt/format.h>

#include <algorithm>

#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/data/table/cells.h"

namespace hfta::tuner {
namespace {

constexpr size_t kRowsToCompare = 1000;
constexpr size_t kRowsForARange = 10;

// How the first row's cells compare with those below them: a count of columns for each case.
struct Evidence {
  size_t text_above_numbers = 0;
  size_t number_above_numbers = 0;
  size_t far_from_numbers = 0;   // Those of them in which it is nothing like the rest, as a year above shares is.
  size_t unlike_categories = 0;  // The column's texts repeat, but the first does not.
  size_t like_categories = 0;
};

bool is_far_outside(double value, const std::vector<double>& numbers) {
  const auto [least, most] = std::ranges::minmax(numbers);
  const double margin = 2 * (most - least);
  return numbers.size() >= kRowsForARange && (value < least - margin || value > most + margin);
}

void add_evidence(const Cells& cells, const MissingWords& missing, Evidence& evidence) {
  const std::string_view first = cells[0];
  if (is_missing_number(first) || missing.contains(first)) return;
  std::vector<double> numbers;
  std::vector<std::string_view> texts;
  for (size_t row = 1; row < std::min(cells.size(), kRowsToCompare); ++row) {
    if (missing.contains(cells[row])) continue;
    if (const auto number = any_number(cells[row])) {
      numbers.push_back(*number);
    } else if (!is_missing_number(cells[row])) {
      texts.push_back(cells[row]);
    }
  }
  if (!numbers.empty() && numbers.size() >= 4 * texts.size()) {
    const auto number = any_number(first);
    ++(number ? evidence.number_above_numbers : evidence.text_above_numbers);
    if (number && is_far_outside(*number, numbers)) ++evidence.far_from_numbers;
    return;
  }
  const size_t count = texts.size();
  std::ranges::sort(texts);
  texts.erase(std::unique(texts.begin(), texts.end()), texts.end());
  if (count == 0 || texts.size() * 4 > count) return;
  bool recurs = false;
  for (size_t row = 1; row < cells.size() && !recurs; ++row) recurs = cells[row] == first;
  ++(recurs ? evidence.like_categories : evidence.unlike_categories);
}

// The names that pandas gives to columns with none: 0, 1, 2 and so on, after an empty one for its index.
bool first_row_counts_columns(const Table& table) {
  const size_t skipped = table.columns[0].cells[0].empty() ? 1 : 0;
  for (size_t i = skipped; i < table.columns.size(); ++i) {
    if (table.columns[i].cells[0] != std::to_string(i - skipped)) return false;
  }
  return table.columns.size() >= skipped + 3;
}

bool first_row_names_target(const Table& table, const DataSettings& settings) {
  if (!settings.target || is_number(*settings.target)) return false;
  return std::ranges::any_of(table.columns, [&](const TextColumn& c) { return c.cells[0] == *settings.target; });
}

struct Guess {
  bool header = false;
  bool sure = false;
};

Guess guess_header(const Table& table, const DataSettings& settings) {
  if (first_row_names_target(table, settings)) return {.header = true, .sure = true};
  Evidence found;
  const MissingWords missing(settings);
  for (const TextColumn& column : table.columns) add_evidence(column.cells, missing, found);
  if (found.text_above_numbers > 0) return {.header = true, .sure = found.number_above_numbers == 0};
  if (first_row_counts_columns(table)) return {.header = true, .sure = false};
  if (found.like_categories > 0) return {.header = false, .sure = true};
  if (found.far_from_numbers * 2 > found.number_above_numbers) return {.header = true, .sure = false};
  if (found.number_above_numbers == 0) return {.header = true, .sure = found.unlike_categories > 0};
  return {.header = found.unlike_categories > 0, .sure = found.unlike_categories == 0};
}

bool repeats_header(const Table& table, size_t row) {
  return std::ranges::all_of(table.columns, [&](const TextColumn& c) { return c.cells[row] == c.cells[0]; });
}

}  // namespace

void take_header(Table& table, const DataSettings& settings) {
  const Guess guess = settings.header ? Guess{*settings.header, true} : guess_header(table, settings);
  if (!guess.header) return;
  if (!guess.sure) {
    table.notices.push_back(
        fmt::format("{}: this row was taken for the columns' names. If it is data, set `header: false` under `data`.",
                    table.place(0)));
  }
  table.has_header = true;
  for (TextColumn& column : table.columns) column.name = column.cells[0];
  // NumPy writes the names as a comment.
  if (table.columns[0].name.starts_with("# ")) table.columns[0].name.erase(0, 2);

  // A header of numbers alone could equal a real row, so its repeats are kept.
  const bool has_words = !std::ranges::all_of(table.columns, is_number, &TextColumn::name);
  std::vector<bool> names(table.rows());
  for (size_t row = 0; row < table.rows(); ++row) names[row] = row == 0 || (has_words && repeats_header(table, row));
  if (const auto again = std::find(names.begin() + 1, names.end(), true); again != names.end()) {
    table.notices.push_back(fmt::format("{}: left out {} that repeated the columns' names.",
                                        table.place(again - names.begin()),
                                        counted(std::count(again, names.end(), true), "row")));
  }
  const std::string place = table.place(0);
  table.remove(names);
  if (table.rows() == 0) {
    throw InputError(fmt::format("{}: there are no rows below the columns' names.\nExport the table again.", place));
  }
}

}  // namespace hfta::tuner
