#include "tuner/sweep/yaml/scalars.h"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <optional>

#include "tuner/base/suggest.h"

namespace hfta::tuner {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// A number's text in lower case, without its sign and the underscores that group its digits.
struct Numeral {
  std::string sign;
  std::string body;
};

std::optional<Numeral> numeral_of(std::string_view text) {
  Numeral numeral{.sign = text.starts_with('-') ? "-" : ""};
  if (text.starts_with('-') || text.starts_with('+')) text.remove_prefix(1);
  if (text.empty() || (!is_digit(text[0]) && text[0] != '.')) return std::nullopt;
  numeral.body = lower_case(std::string(text));
  std::erase(numeral.body, '_');
  return numeral;
}

std::optional<int64_t> parse_integer(std::string_view text, bool zero_means_octal) {
  auto numeral = numeral_of(text);
  if (!numeral) return std::nullopt;
  int base = zero_means_octal && numeral->body[0] == '0' ? 8 : 10;
  if (numeral->body.starts_with("0x") || numeral->body.starts_with("0b")) {
    base = numeral->body[1] == 'x' ? 16 : 2;
    numeral->body.erase(0, 2);
    if (numeral->body.starts_with('-')) return std::nullopt;
  }
  const std::string digits = numeral->sign + numeral->body;
  int64_t result = 0;
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), result, base);
  return error == std::errc() && end == digits.data() + digits.size() ? std::optional(result) : std::nullopt;
}

std::optional<double> parse_real(std::string_view text) {
  const auto numeral = numeral_of(text);
  if (!numeral) return std::nullopt;
  const std::string& body = numeral->body;
  double result = kInfinity;
  if (body != ".inf") {
    const auto [end, error] = std::from_chars(body.data(), body.data() + body.size(), result);
    if (error == std::errc::invalid_argument || end != body.data() + body.size()) return std::nullopt;
    if (error == std::errc::result_out_of_range) result = body.find("e-") == std::string::npos ? kInfinity : 0;
  }
  return numeral->sign.empty() || result == 0 ? result : -result;
}

std::optional<bool> parse_flag(const std::string& text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "yes" || word == "on") return true;
  if (word == "false" || word == "no" || word == "off") return false;
  return std::nullopt;
}

std::optional<double> parse_duration(std::string text) {
  static const std::map<std::string, double> kUnits = {{"ms", 1e-3},    {"s", 1},       {"sec", 1},     {"second", 1},
                                                       {"seconds", 1},  {"m", 60},      {"min", 60},    {"minute", 60},
                                                       {"minutes", 60}, {"h", 3600},    {"hour", 3600}, {"hours", 3600},
                                                       {"d", 86400},    {"day", 86400}, {"days", 86400}};
  if (const auto seconds = parse_real(text)) return seconds;
  std::erase(text, ' ');
  std::optional<double> total;
  for (size_t start = 0; start < text.size();) {
    const size_t unit_start = std::min(text.find_first_not_of("0123456789.", start), text.size());
    const size_t end = std::min(text.find_first_of("0123456789.", unit_start), text.size());
    const auto amount = parse_real(text.substr(start, unit_start - start));
    const auto unit = kUnits.find(text.substr(unit_start, end - unit_start));
    if (!amount || unit == kUnits.end()) return std::nullopt;
    total = total.value_or(0) + *amount * unit->second;
    start = end;
  }
  return total;
}

[[noreturn]] void refuse(const Node& node, std::string_view name, std::string_view wanted, std::string_view fix) {
  fail(node, fmt::format("{} must be {}, but is {}.", name, wanted, describe(node)), fix);
}

std::string_view number_hint(const Node& node) {
  if (node.text.find(',') != std::string::npos) return "Use a point for decimals, and put a list in [brackets].";
  if (node.text.ends_with('%')) return "Write a share as a fraction, like 0.2.";
  return "Write it like 32, 0.5 or 1e-3.";
}

void check_limits(const Node& node, std::string_view name, double x, const Limits& limits) {
  if (!limits.contains(x)) refuse(node, name, limits.describe(), "Choose a value in that range.");
}

// Types every scalar within, and sorts mappings, so that equal values have equal JSON.
Node typed_copy(const Node& node) {
  if (node.is_null() || node.is_scalar()) return to_node(read_untyped(node));
  Node copy{.kind = node.kind};
  for (const Node& child : node.children) {
    copy.children.push_back(typed_copy(child));
    copy.children.back().key = child.key;
  }
  if (copy.is_map()) std::ranges::sort(copy.children, {}, &Node::key);
  return copy;
}

}  // namespace

bool Limits::contains(double x) const {
  return std::isfinite(x) && (above_min ? x > min : x >= min) && (below_max ? x < max : x <= max);
}

std::string Limits::describe() const {
  const std::string low = fmt::format("{} {}", above_min ? "above" : "at least", min);
  const std::string high = fmt::format("{} {}", below_max ? "below" : "at most", max);
  if (std::isfinite(min) && std::isfinite(max)) return low + " and " + high;
  if (std::isfinite(min) || std::isfinite(max)) return std::isfinite(min) ? low : high;
  return "finite";
}

double read_real(const Node& node, std::string_view name, const Limits& limits) {
  const auto x = parse_real(node.text);
  if (!node.is_scalar() || !x) refuse(node, name, "a number", number_hint(node));
  if (!std::isfinite(*x)) refuse(node, name, "finite", number_hint(node));
  check_limits(node, name, *x, limits);
  return *x;
}

int64_t read_integer(const Node& node, std::string_view name, const Limits& limits) {
  auto integer = node.is_scalar() ? parse_integer(node.text, false) : std::nullopt;
  if (!integer) {
    const auto x = node.is_scalar() ? parse_real(node.text) : std::nullopt;
    if (!x || *x != std::floor(*x)) refuse(node, name, "a whole number", "Write it like 32 or 1000.");
    if (std::abs(*x) >= 0x1p63) refuse(node, name, "below 2^63", "Choose a smaller number.");
    integer = static_cast<int64_t>(*x);
  }
  check_limits(node, name, static_cast<double>(*integer), limits);
  return *integer;
}

bool read_flag(const Node& node, std::string_view name) {
  if (node.is_scalar() && (node.text == "0" || node.text == "1")) return node.text == "1";
  const auto flag = parse_flag(node.text);
  if (!node.is_scalar() || !flag) refuse(node, name, "true or false", "Write one of the two.");
  return *flag;
}

std::string read_name(const Node& node, std::string_view name) {
  if (!node.is_scalar() || node.text.empty())
    refuse(node, name, "text", "Write it after the colon, in quotes if need be.");
  return node.text;
}

size_t read_word(const Node& node, std::string_view name, const std::vector<std::string>& words) {
  const auto found = std::ranges::find(words, lower_case(node.text));
  if (node.is_scalar() && found != words.end()) return found - words.begin();
  fail(node, fmt::format("{} cannot be {}.", name, describe(node)),
       fmt::format("{}Choose one of: {}.", did_you_mean(node.text, words), list_names(words)));
}

double read_duration(const Node& node, std::string_view name, const Limits& limits) {
  const auto seconds = parse_duration(lower_case(node.text));
  if (!node.is_scalar() || !seconds) refuse(node, name, "a length of time", "Write it like 90s, 30m, 1h30m or 2d.");
  check_limits(node, name, *seconds, limits);
  return *seconds;
}

search::Value read_untyped(const Node& node) {
  if (node.is_null()) return std::monostate();
  if (!node.is_scalar()) return search::Composite{to_json(typed_copy(node))};
  if (node.quoted) return node.text;
  if (lower_case(node.text) == ".nan") fail(node, "a value cannot be NaN.", "Remove it, or put it in quotes.");
  if (const auto flag = parse_flag(node.text)) return *flag;
  if (const auto integer = parse_integer(node.text, true)) return *integer;
  if (parse_integer(node.text, false)) return node.text;  // 09 is neither octal nor a real.
  if (const auto real = parse_real(node.text)) return *real;
  return node.text;
}

}  // namespace hfta::tuner
