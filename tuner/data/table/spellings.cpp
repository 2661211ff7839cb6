#include "tuner/data/table/spellings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "tuner/base/numbers.h"

namespace hfta::tuner {
namespace {

std::vector<size_t> count_categories(const Column& column) {
  std::vector<size_t> counts(column.categories.size());
  for (const double value : column.values) {
    if (!std::isnan(value)) ++counts[static_cast<size_t>(value)];
  }
  return counts;
}

// Codes such as RRAn and RRAe, or Type1 and Type2, differ on purpose. A slip is in a small letter of a longer word.
bool is_slip_of(const std::string& rare, const std::string& common) {
  constexpr size_t kShortestWord = 4;
  const auto marks = [](std::string text) {
    std::erase_if(text, [](char c) { return c >= 'a' && c <= 'z'; });
    return text;
  };
  return marks(rare) == marks(common) && common.size() >= marks(common).size() + kShortestWord && rare.size() < 100 &&
         edit_distance(rare, common) == 1;
}

// The grades A and A- differ.
std::string without_punctuation(const std::string& category) {
  return folded(category) + (category.ends_with('-') ? "-" : "");
}

}  // namespace

std::string plain_spelling(std::string_view text) {
  std::string plain = caseless(text);
  for (size_t at = 0; (at = plain.find("\u00a0", at)) != std::string::npos;) plain.replace(at, 2, " ");
  plain.erase(std::unique(plain.begin(), plain.end(), [](char a, char b) { return a == ' ' && b == ' '; }),
              plain.end());
  if (plain.ends_with(' ')) plain.pop_back();
  return plain.starts_with(' ') ? plain.substr(1) : plain;
}

std::optional<bool> truth_of(std::string_view text) {
  static const std::map<std::string, bool> kTruths = {{"yes", true},    {"y", true},   {"true", true}, {"t", true},
                                                      {"1", true},      {"1.0", true}, {"no", false},  {"n", false},
                                                      {"false", false}, {"f", false},  {"0", false},   {"0.0", false}};
  const auto found = text.size() > 5 ? kTruths.end() : kTruths.find(lower_case(std::string(text)));
  return found == kTruths.end() ? std::nullopt : std::optional(found->second);
}

bool holds_truths(const Cells& cells) {
  std::set<bool> truths;
  bool has_words = false;  // Letters alone may be codes, such as n for brown and y for yellow.
  for (size_t row = 0; row < cells.size(); ++row) {
    if (is_missing(cells[row])) continue;
    const std::optional<bool> truth = truth_of(cells[row]);
    if (!truth) return false;
    truths.insert(*truth);
    has_words |= cells[row].size() > 1 && !is_digit(cells[row][0]);
  }
  return has_words && truths.size() == 2;
}

void merge_spellings(Table& table, const TextColumn& text, Column& column) {
  const bool are_truths =
      holds_truths(text.cells) &&
      std::ranges::all_of(column.categories, [](const std::string& one) { return truth_of(one).has_value(); });
  const std::vector<size_t> counts = count_categories(column);
  std::map<std::string, std::vector<size_t>> alike;
  for (size_t i = 0; const std::string& category : column.categories) {
    alike[are_truths ? std::to_string(static_cast<int>(*truth_of(category))) : plain_spelling(category)].push_back(i++);
  }
  std::vector<std::string> merged, news;
  std::vector<double> places(counts.size());
  for (const auto& [plain, spellings] : alike) {
    for (const size_t one : spellings) places[one] = static_cast<double>(merged.size());
    const size_t usual = *std::ranges::max_element(spellings, {}, [&](size_t one) { return counts[one]; });
    merged.push_back(column.categories[usual]);
    for (const size_t one : spellings) {
      if (one != usual) news.push_back(in_quotes(column.categories[one]) + " as " + in_quotes(merged.back()));
    }
  }
  for (double& value : column.values) {
    if (!std::isnan(value)) value = places[static_cast<size_t>(value)];
  }
  column.categories = std::move(merged);
  if (news.empty()) return;
  table.notices.push_back(
      fmt::format("{}: in {}, read {}. If they differ, set `infer: {{spellings: false}}` under `data`.", table.file,
                  text.label(), list_names(news, 3)));
}

void note_misspellings(Table& table, const TextColumn& text, const Column& column) {
  constexpr size_t kMostRareRows = 3, kTimesAsCommon = 10, kMostCategories = 1000;
  const std::vector<std::string>& categories = column.categories;
  if (categories.empty() || categories.size() > kMostCategories) return;
  const std::vector<size_t> counts = count_categories(column);
  std::map<std::string, size_t> seen;
  for (size_t one = 0; one < categories.size(); ++one) {
    if (is_number(categories[one])) continue;
    size_t like = seen.try_emplace(without_punctuation(categories[one]), one).first->second;
    for (size_t other = 0; other < categories.size() && like == one && counts[one] <= kMostRareRows; ++other) {
      if (counts[other] >= kTimesAsCommon * counts[one] && is_slip_of(categories[one], categories[other])) like = other;
    }
    if (like == one) continue;
    const size_t row = std::ranges::find(column.values, static_cast<double>(one)) - column.values.begin();
    table.notices.push_back(
        fmt::format("{}: {} ({}) and {} ({}) in {} count as different. If they are one, spell them alike.",
                    table.place(row), in_quotes(categories[one]), counted(counts[one], "row"),
                    in_quotes(categories[like]), counted(counts[like], "row"), text.label()));
    return;
  }
}

}  // namespace hfta::tuner
