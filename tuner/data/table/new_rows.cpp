#include "tuner/data/table/new_rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <unordered_map>

#include "common/spelling.h"
#include "tuner/base/error.h"
#include "tuner/base/numbers.h"
#include "tuner/base/suggest.h"
#include "tuner/base/unicode.h"
#include "tuner/data/table/cells.h"
#include "tuner/data/table/date_columns.h"
#include "tuner/data/table/preprocessing.h"
#include "tuner/data/table/target.h"

namespace hfta::tuner {
namespace {

constexpr size_t kUnseenShown = 5;

// For each input, its column in the table. Null for one that was left out of the table for being empty.
using Matches = std::vector<const TextColumn*>;

Matches match_by_name(const Table& table, const Columns& trained) {
  std::multimap<std::string, const TextColumn*> by_name;
  for (const TextColumn& text : table.columns) by_name.emplace(folded(text.name), &text);
  Matches matches;
  std::vector<std::string> absent;
  for (const Column& input : trained.inputs) {
    const auto [first, last] = by_name.equal_range(folded(input.name));
    Matches alike;
    for (auto entry = first; entry != last; ++entry) alike.push_back(entry->second);
    const auto narrow = [&](auto is_closer) {
      if (std::ranges::any_of(alike, is_closer)) std::erase_if(alike, std::not_fn(is_closer));
    };
    narrow([&](const TextColumn* text) { return text->name == input.name; });
    narrow([&](const TextColumn* text) { return text->number == input.number; });
    if (alike.size() > 1) {
      throw InputError(fmt::format("{}: columns {} and {} are both named {}.\nRemove or rename one.", table.file,
                                   alike[0]->number, alike[1]->number, in_quotes(input.name)));
    }
    if (alike.empty()) absent.push_back(in_quotes(input.name));
    matches.push_back(alike.empty() ? nullptr : alike.front());
  }
  if (absent.empty()) return matches;
  throw InputError(fmt::format(
      "{}: it has no column {}, which the model needs.\n{}", table.file, list_names(absent),
      absent.size() == matches.size()
          ? "Give it a header, or add " + spelling.override("data.header=false") + " to match columns by place."
          : "Add what is lacking, with empty cells if the values are not known."));
}

Matches match_by_place(Table& table, const Columns& trained) {
  const bool lacks_target = table.width + 1 == trained.width;
  if (!lacks_target && (table.width < trained.width || table.columns.back().number > trained.width)) {
    throw InputError(fmt::format(
        "{}: it has {}, but the table that the model trained on has {}.\n"
        "Without a header in both, it needs the same columns in the same order, with or without the target.",
        table.file, counted(table.width, "column"), trained.width));
  }
  table.notices.push_back(fmt::format("{}: columns were matched by place, {} the target in column {}.", table.file,
                                      lacks_target ? "without" : "with", trained.target.number));
  Matches matches;
  for (const Column& input : trained.inputs) {
    const size_t number = input.number - (lacks_target && input.number > trained.target.number ? 1 : 0);
    const auto found = std::ranges::lower_bound(table.columns, number, {}, &TextColumn::number);
    matches.push_back(found != table.columns.end() && found->number == number ? &*found : nullptr);
  }
  return matches;
}

std::vector<double> read_known_categories(Table& table, const TextColumn& text, const Column& input,
                                          ColumnReader& reader) {
  std::unordered_map<std::string_view, double> known;
  for (const std::string& category : input.categories) known.emplace(category, static_cast<double>(known.size()));
  // A spreadsheet saves true as TRUE, so case is ignored, except between categories that differ only in case.
  std::unordered_map<std::string, double> in_any_case;
  for (const auto& [category, index] : known) {
    const auto [entry, is_new] = in_any_case.emplace(caseless(category), index);
    if (!is_new) entry->second = std::nan("");
  }
  const auto index_of = [&](const std::string& category) {
    if (const auto exact = known.find(category); exact != known.end()) return exact->second;
    const auto alike = in_any_case.find(caseless(category));
    return alike != in_any_case.end() ? alike->second : std::nan("");
  };
  const auto is_level = [](const std::string& category) {
    const std::optional<double> number = parse_number(category, '.');
    return number && level_of(*number) == category;
  };
  Column found =
      std::ranges::all_of(input.categories, is_level) ? reader.read_levels(text) : reader.read_categories(text);
  std::set<std::string> unseen;
  size_t unseen_rows = 0;
  for (double& value : found.values) {
    if (std::isnan(value)) continue;
    const std::string& category = found.categories[static_cast<size_t>(value)];
    value = index_of(category);
    if (!std::isnan(value)) continue;
    unseen.insert(in_quotes(category));
    ++unseen_rows;
  }
  if (unseen_rows > 0) {
    table.notices.push_back(
        fmt::format("{}: in {}, {} has a text that the model does not know, which counts as no category: {}.",
                    table.file, counted(unseen_rows, "row"), text.label(),
                    list_names(std::vector(unseen.begin(), unseen.end()), kUnseenShown)));
  }
  return std::move(found.values);
}

// In a table of one column, a comma or a semicolon is no separator.
bool is_single_column(std::string_view text, const Columns& trained) {
  const std::string_view first_line = text.substr(0, text.find('\n'));
  return trained.has_header && trained.inputs.size() == 1 && folded(first_line) == folded(trained.inputs[0].name);
}

}  // namespace

NewRows parse_new_rows(std::string_view text, std::string_view preprocessing, DataSettings settings,
                       const std::vector<std::string>& keep) {
  NewRows rows{.columns = stored_columns(preprocessing)};
  Columns& columns = rows.columns;
  // The new table may have too few rows to infer a header from.
  settings.header = settings.header.value_or(columns.has_header);
  if (is_single_column(text, columns)) settings.separator = '\t';
  Table table = parse_table(text, settings, /*least_columns=*/1);
  take_header(table, settings);
  remove_totals(table);
  for (const std::string& name : keep)
    rows.kept.push_back(table.columns[find_column(table, name, "to keep", settings)]);
  table.blank(MissingWords(settings));

  const bool by_name = table.has_header && columns.has_header;
  const Matches matches = by_name ? match_by_name(table, columns) : match_by_place(table, columns);
  ColumnReader reader(table, settings.decimal, columns.has_decimal_commas);
  const DateReader dates(table, settings.dates);
  std::vector<std::string> gaps;
  for (size_t i = 0; Column& input : columns.inputs) {
    const TextColumn* match = matches[i++];
    if (match == nullptr) {
      input.values.assign(table.rows(), std::nan(""));
    } else if (input.dates) {
      input.values = dates.read(*match, *input.dates).values;
    } else {
      input.values = input.categories.empty() ? reader.read_numbers(*match).values
                                              : read_known_categories(table, *match, input, reader);
    }
    if (const size_t missing = input.missing(); missing > 0 && input.categories.empty()) {
      gaps.push_back(fmt::format("{} ({})", TextColumn{input.name, input.number}.label(), missing));
    }
  }
  if (!gaps.empty()) {
    table.notices.push_back(
        fmt::format("{}: missing values became the training rows' mean: {}.", table.file, list_names(gaps)));
  }
  columns.notices = std::move(table.notices);
  rows.lines = std::move(table.lines);
  return rows;
}

}  // namespace hfta::tuner
