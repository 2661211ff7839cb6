#include "tuner/report/query.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <compare>
#include <set>

#include "common/spelling.h"
#include "tuner/base/error.h"
#include "tuner/base/suggest.h"
#include "tuner/data/table/cells.h"

namespace hfta::tuner {
namespace {

using Test = std::function<bool(const Standing&)>;

std::string without_spaces(std::string_view text) {
  const size_t first = text.find_first_not_of(' ');
  return first == std::string_view::npos ? "" : std::string(text.substr(first, text.find_last_not_of(' ') + 1 - first));
}

// By its name in the CSV file, or in the table, where the value has its metric's name and parameters have no prefix.
Field find_field(const Leaderboard& leaderboard, const std::string& name, std::string_view flag) {
  const std::string& metric = leaderboard.sweep().objective.metric;
  for (const std::string& candidate : {name == metric ? "value" : name, std::string(kParameterPrefix) + name}) {
    const auto found = std::ranges::find(leaderboard.fields, candidate, &Field::name);
    if (found != leaderboard.fields.end()) return *found;
  }
  std::vector<std::string> names;
  for (const Field& field : leaderboard.fields) {
    names.push_back(field.short_name());
    if (field.name == "value") names.push_back(metric);
  }
  throw InputError(fmt::format("{}: there is no column {}.\n{}The columns are: {}.", flag, in_quotes(name),
                               did_you_mean(name, names), list_names(names, names.size())));
}

// What a cell holds, in a form that can be compared. Numbers come before texts, and missing values and NaNs last.
struct Key {
  enum class Kind { kNumber, kText, kNone } kind = Kind::kNone;
  double number = 0;
  std::string text;

  auto operator<=>(const Key&) const = default;
};

Key key_of(const Cell& cell) {
  if (!cell) return {};
  const auto number = search::to_number(*cell);
  if (!number) return {.kind = Key::Kind::kText, .text = search::to_text(*cell)};
  return std::isnan(*number) ? Key() : Key{.kind = Key::Kind::kNumber, .number = *number};
}

// The texts in a column. Every state counts, as it is fair to ask for failures when there are none.
std::vector<std::string> texts_of(const Leaderboard& leaderboard, const Field& field) {
  std::set<std::string> texts;
  for (int state = 0; field.name == "state" && state <= static_cast<int>(search::State::kFail); ++state) {
    texts.emplace(search::to_text(static_cast<search::State>(state)));
  }
  for (const Standing& standing : leaderboard.standings) {
    if (Key key = key_of(field.cell(standing)); key.kind == Key::Kind::kText) texts.insert(std::move(key.text));
  }
  return {texts.begin(), texts.end()};
}

// A text that no trial has is refused, since it is probably misspelt.
Key parse_operand(const std::string& operand, const std::vector<std::string>& texts, const std::string& flag) {
  for (const std::string& text : texts) {
    if (folded(text) == folded(operand)) return {.kind = Key::Kind::kText, .text = text};
  }
  if (const auto number = parse_number(operand, '.')) return {.kind = Key::Kind::kNumber, .number = *number};
  if (texts.empty()) throw InputError(fmt::format("{}: expected a number, not {}.", flag, in_quotes(operand)));
  throw InputError(fmt::format("{}: no trial has the value {}.\n{}The values are: {}.", flag, in_quotes(operand),
                               did_you_mean(operand, texts), list_names(texts)));
}

Test parse_filter(const Leaderboard& leaderboard, const std::string& filter) {
  const std::string flag = spell("filter", in_quotes(filter));
  const size_t start = std::min(filter.find_first_of("<>=!"), filter.size());
  const size_t end = std::min(filter.find_first_not_of("<>=!", start), filter.size());
  const std::string sign = filter.substr(start, end - start);
  const bool is_equality = sign == "=" || sign == "==" || sign == "!=";
  if (!is_equality && sign != "<" && sign != "<=" && sign != ">" && sign != ">=") {
    throw InputError(flag + ": expected a column, one of = != < <= > >=, and a value.\n" +
                     "Put it in quotes for the shell, as in " + spell("filter", "'lr<0.01'") + ".");
  }
  const Field field = find_field(leaderboard, without_spaces(filter.substr(0, start)), flag);
  const std::vector<std::string> texts = texts_of(leaderboard, field);
  std::vector<Key> operands;
  for (size_t at = end; at <= filter.size();) {
    const size_t comma = std::min(filter.find(',', at), filter.size());
    operands.push_back(parse_operand(without_spaces(filter.substr(at, comma - at)), texts, flag));
    at = comma + 1;
  }
  if (is_equality) {
    return [field, operands, wanted = sign != "!="](const Standing& standing) {
      return (std::ranges::count(operands, key_of(field.cell(standing))) > 0) == wanted;
    };
  }
  if (operands.size() > 1 || operands[0].kind != Key::Kind::kNumber) {
    throw InputError(fmt::format("{}: {} needs one number after it.", flag, sign));
  }
  return [field, sign, bound = operands[0].number](const Standing& standing) {
    const Key key = key_of(field.cell(standing));
    if (key.kind != Key::Kind::kNumber) return false;
    return key.number == bound ? sign.ends_with('=') : (key.number < bound) == sign.starts_with('<');
  };
}

void sort_standings(std::vector<const Standing*>& standings, const Leaderboard& leaderboard, const std::string& order) {
  const size_t colon = order.rfind(':');
  const std::string direction = colon == std::string::npos ? "" : order.substr(colon);
  if (!direction.empty() && direction != ":asc" && direction != ":desc") {
    throw InputError(spell("sort", in_quotes(order)) + ": expected COLUMN, COLUMN:asc or COLUMN:desc.");
  }
  const Field field = find_field(leaderboard, order.substr(0, colon), spell("sort"));
  const bool descending = direction.empty() ? field.higher_is_better : direction == ":desc";
  std::vector<Key> keys(leaderboard.standings.size());
  for (const Standing* standing : standings) keys[standing->rank - 1] = key_of(field.cell(*standing));
  std::ranges::stable_sort(standings, [&](const Standing* first, const Standing* second) {
    const Key& a = keys[first->rank - 1];
    const Key& b = keys[second->rank - 1];
    return descending && a.kind == b.kind ? b < a : a < b;
  });
}

}  // namespace

Selection select(const Leaderboard& leaderboard, const Query& query) {
  std::vector<const Standing*> standings;
  standings.reserve(leaderboard.standings.size());
  for (const Standing& standing : leaderboard.standings) standings.push_back(&standing);
  for (const std::string& filter : query.filters) {
    const Test passes = parse_filter(leaderboard, filter);
    std::erase_if(standings, [&](const Standing* standing) { return !passes(*standing); });
  }
  if (query.sort) sort_standings(standings, leaderboard, *query.sort);
  const size_t matches = standings.size();
  standings.resize(std::min(matches, query.top));
  return {.standings = std::move(standings), .matches = matches};
}

}  // namespace hfta::tuner
