#include "tuner/data/table/cells.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <limits>
#include <span>

namespace hfta::tuner {
namespace {

using namespace std::string_view_literals;

constexpr std::array kMissing = {""sv, "na"sv, "n/a"sv, "nan"sv, "null"sv, "?"sv, "#n/a"sv, "<na>"sv, "\\n"sv};
constexpr std::array kMissingNumber = {"none"sv, "missing"sv, "-"sv,       "--"sv,      "–"sv,     "—"sv,     "."sv,
                                       "n.a."sv, "-nan"sv,    "#div/0!"sv, "#value!"sv, "#num!"sv, "#null!"sv};
constexpr std::array kCurrencies = {"$"sv, "€"sv, "£"sv, "¥"sv, "₹"sv};
constexpr std::array kSpaces = {" "sv, "\u00a0"sv, "\u202f"sv};
constexpr std::array kApostrophes = {"'"sv, "’"sv};
constexpr std::array kMinuses = {"-"sv, "−"sv};

bool is_one_of(std::string_view cell, std::span<const std::string_view> words) {
  if (!cell.empty() && is_digit(cell[0])) return false;
  return std::ranges::any_of(words, [&](std::string_view word) { return std::ranges::equal(cell, word, {}, lower); });
}

bool take_prefix(std::string_view& text, std::span<const std::string_view> choices) {
  const auto found = std::ranges::find_if(choices, [&](std::string_view choice) { return text.starts_with(choice); });
  if (found != choices.end()) text.remove_prefix(found->size());
  return found != choices.end();
}

bool take_suffix(std::string_view& text, std::span<const std::string_view> choices) {
  const auto found = std::ranges::find_if(choices, [&](std::string_view choice) { return text.ends_with(choice); });
  if (found != choices.end()) text.remove_suffix(found->size());
  return found != choices.end();
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

// A number as C writes it.
std::optional<double> parse_plain(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error == std::errc::invalid_argument || end != text.data() + text.size()) return std::nullopt;
  if (error == std::errc::result_out_of_range) {
    return text.find('-', 1) != std::string_view::npos ? 0 : std::numeric_limits<double>::infinity();
  }
  return std::isnan(value) ? std::nullopt : std::optional(value);
}

// A number as a spreadsheet shows it, rewritten as C writes it.
std::optional<double> parse_formatted(std::string_view text, char decimal_mark) {
  std::string plain;
  if (text.starts_with('+')) text.remove_prefix(1);
  bool negative = take_prefix(text, kMinuses);
  if (take_prefix(text, kCurrencies)) take_prefix(text, kSpaces);
  negative = negative || take_prefix(text, kMinuses);
  const bool percent = take_suffix(text, std::array{"%"sv});
  if (percent || take_suffix(text, kCurrencies)) take_suffix(text, kSpaces);

  plain = take_digits(text);
  const std::array other_mark = {decimal_mark == '.' ? ","sv : "."sv};
  const bool may_be_grouped = !plain.empty() && plain.size() <= 3 && plain[0] != '0';
  while (may_be_grouped &&
         (take_prefix(text, other_mark) || take_prefix(text, kSpaces) || take_prefix(text, kApostrophes))) {
    const std::string_view group = take_digits(text);
    if (group.size() != 3) return std::nullopt;
    plain += group;
  }
  if (text.starts_with(decimal_mark)) {
    text.remove_prefix(1);
    plain += '.';
  }
  if (plain.empty() || text.find_first_of(".,") != std::string_view::npos) return std::nullopt;
  plain += text;
  // An exponent, unlike a division, makes 12.3% exactly 0.123.
  if (percent) plain += "e-2";
  const auto value = parse_plain(plain);
  return value && negative ? -*value : value;
}

}  // namespace

bool is_missing(std::string_view cell) { return is_one_of(cell, kMissing); }

bool is_missing_number(std::string_view cell) { return is_missing(cell) || is_one_of(cell, kMissingNumber); }

std::optional<double> parse_number(std::string_view cell, char decimal_mark) {
  if (decimal_mark == '.' || cell.find('.') == std::string_view::npos) {
    if (const auto value = parse_plain(cell)) return value;
  }
  if (std::ranges::none_of(cell, is_digit)) return std::nullopt;
  return parse_formatted(cell, decimal_mark);
}

std::optional<double> any_number(std::string_view cell, char likelier) {
  const std::optional<double> number = parse_number(cell, likelier);
  return number ? number : parse_number(cell, likelier == '.' ? ',' : '.');
}

MissingWords::MissingWords(const DataSettings& settings) : decimal_mark_(settings.decimal.value_or('.')) {
  for (const std::string& word : settings.missing) {
    words_.push_back(caseless(word));
    if (const std::optional<double> number = any_number(word)) numbers_.push_back(*number);
  }
}

bool MissingWords::contains(std::string_view cell) const {
  if (std::ranges::count(words_, caseless(cell)) > 0) return true;
  const std::optional<double> number = numbers_.empty() ? std::nullopt : any_number(cell, decimal_mark_);
  return number && std::ranges::count(numbers_, *number) > 0;
}

std::string folded(std::string_view name) {
  std::string result = caseless(name);
  std::erase_if(result, [](char c) { return " _-."sv.find(c) != std::string_view::npos; });
  return result;
}

}  // namespace hfta::tuner
