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
#include "tuner/data/table/notation.h"
#include "tuner/data/table/preprocessing.h"
#include "tuner/data/table/spellings.h"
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
    const auto [entry, is_new] = in_any_case.emplace(plain_spelling(category), index);
    if (!is_new) entry->second = std::nan("");
  }
  const auto index_of = [&](const std::string& category) {
    if (const auto exact = known.find(category); exact != known.end()) return exact->second;
    const auto alike = in_any_case.find(plain_spelling(category));
    if (alike != in_any_case.end()) return alike->second;
    const std::vector<std::string>& all = input.categories;
    const bool are_truths = all.size() == 2 && truth_of(all[0]) && truth_of(all[1]) == !*truth_of(all[0]);
    return are_truths && truth_of(category) ? (truth_of(category) == truth_of(all[0]) ? 0.0 : 1.0) : std::nan("");
  };
  const auto is_level = [](const std::string& category) {
    const std::optional<double> number = parse_number(category, '.');
    return number && level_of(*number) == category;
  };
  Column found =
      std::ranges::all_of(input.categories, is_level) ? reader.read_levels(text) : reader.read_categories(text);
  std::vector<double> indices(found.categories.size());
  std::ranges::transform(found.categories, indices.begin(), index_of);
  std::set<std::string> unseen;
  size_t unseen_rows = 0;
  for (double& value : found.values) {
    if (std::isnan(value)) continue;
    const std::string& category = found.categories[static_cast<size_t>(value)];
    value = indices[static_cast<size_t>(value)];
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

std::vector<double> read_as_trained(Table& table, TextColumn text, const Column& input, ColumnReader& reader,
                                    const DateReader& dates) {
  if (input.dates) return dates.read(text, *input.dates).values;
  if (!input.categories.empty()) return read_known_categories(table, text, input, reader);
  remove_notation(text, input.notation);
  return reader.read_numbers(text).values;
}

// Null if it has none.
const TextColumn* find_labels(const Table& table, const Columns& trained, bool by_name) {
  const auto found = std::ranges::find_if(table.columns, [&](const TextColumn& text) {
    if (!by_name) return table.width >= trained.width && text.number == trained.target.number;
    const auto is_input = [&](const Column& input) { return input.name == text.name; };
    return folded(text.name) == folded(trained.target.name) && std::ranges::none_of(trained.inputs, is_input);
  });
  return found == table.columns.end() ? nullptr : &*found;
}

// A model's answer for a value that is farther outside those it knows than they are wide is a guess.
void warn_of_far_rows(Table& table, const Columns& columns) {
  constexpr size_t kMostShown = 8;
  std::vector<std::string> shown;
  size_t count = 0;
  for (size_t row = 0; row < table.rows(); ++row) {
    const auto far = std::ranges::find_if(columns.inputs, [&](const Column& input) {
      const auto [least, most] = input.known_range.value_or(std::pair(0.0, 0.0));
      return least < most && (input.values[row] < least - (most - least) || input.values[row] > most + (most - least));
    });
    if (far == columns.inputs.end() || ++count > kMostShown) continue;
    shown.push_back(fmt::format("line {} in {}", table.lines[row], far->label()));
  }
  if (count == 0) return;
  table.warnings.push_back(fmt::format(
      "{}: in {}, a value is far outside those that the model trained on, so do not trust the prediction: {}{}.",
      table.file, counted(count, "row"), list_names(shown), count > kMostShown ? " and others" : ""));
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
  settings.infer.clear();  // The model's columns say all.
  ColumnReader reader(table, settings, columns.has_decimal_commas);
  const DateReader dates(table, settings.dates);
  std::vector<std::string> gaps;
  for (size_t i = 0; Column& input : columns.inputs) {
    const TextColumn* match = matches[i++];
    input.values = match != nullptr ? read_as_trained(table, *match, input, reader, dates)
                                    : std::vector(table.rows(), std::nan(""));
    if (const size_t missing = input.missing(); missing > 0 && input.categories.empty()) {
      gaps.push_back(fmt::format("{} ({})", input.label(), missing));
    }
  }
  if (!gaps.empty()) {
    table.notices.push_back(
        fmt::format("{}: missing values became the training rows' mean: {}.", table.file, list_names(gaps)));
  }
  if (const TextColumn* labels = find_labels(table, columns, by_name)) {
    try {
      columns.target.values = read_as_trained(table, *labels, columns.target, reader, dates);
    } catch (const InputError& error) {
      table.warnings.push_back(fmt::format("the predictions are not scored. {}", error.what()));
    }
  }
  warn_of_far_rows(table, columns);
  columns.warnings = std::move(table.warnings);
  columns.notices = std::move(table.notices);
  rows.lines = std::move(table.lines);
  return rows;
}

}  // namespace hfta::tuner
