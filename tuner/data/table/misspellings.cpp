#include "tuner/data/table/misspellings.h"

#include <fmt/format.h>

#include <cmath>
#include <map>

#include "tuner/base/numbers.h"
#include "tuner/base/suggest.h"
#include "tuner/data/table/cells.h"

namespace hfta::tuner {
namespace {

constexpr size_t kMostShown = 5;

void note_rare(Table& table, const TextColumn& text, const Column& column, size_t rare_rows) {
  std::vector<size_t> counts(column.categories.size());
  std::vector<int64_t> first_lines(counts.size());
  for (size_t row = 0; row < column.values.size(); ++row) {
    if (std::isnan(column.values[row])) continue;
    const auto category = static_cast<size_t>(column.values[row]);
    if (counts[category]++ == 0) first_lines[category] = table.lines[row];
  }
  std::vector<std::string> rare;
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i] > rare_rows) continue;
    rare.push_back(fmt::format("{} ({}, from line {})", in_quotes(column.categories[i]), counted(counts[i], "row"),
                               first_lines[i]));
  }
  if (rare.empty()) return;
  table.notices.push_back(fmt::format("{}: {} has rare values, which may be slips: {}.", table.file, text.label(),
                                      list_names(rare, kMostShown)));
}

void note_lookalikes(Table& table, const TextColumn& text, const Column& column) {
  std::map<std::string, std::string_view> seen;
  for (const std::string& category : column.categories) {
    if (is_number(category)) continue;
    // The grades A and A- differ.
    const auto [other, added] = seen.try_emplace(folded(category) + (category.ends_with('-') ? "-" : ""), category);
    if (added) continue;
    table.notices.push_back(fmt::format("{}: {} and {} in {} count as different. If they are one, spell them alike.",
                                        table.file, in_quotes(other->second), in_quotes(category), text.label()));
    return;
  }
}

}  // namespace

void note_misspellings(Table& table, const TextColumn& text, const Column& column, size_t rare_rows) {
  if (column.categories.empty()) return;
  note_rare(table, text, column, rare_rows);
  note_lookalikes(table, text, column);
}

}  // namespace hfta::tuner
