#include "search/value.h"

#include <fmt/format.h>

namespace hfta::search {

std::string to_text(const Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* composite = std::get_if<Composite>(&value)) return composite->json;
  if (const auto* flag = std::get_if<bool>(&value)) return *flag ? "true" : "false";
  if (const auto* integer = std::get_if<int64_t>(&value)) return fmt::to_string(*integer);
  if (const auto* real = std::get_if<double>(&value)) return fmt::to_string(*real);
  return "null";
}

std::optional<double> to_number(const Value& value) {
  if (const auto* integer = std::get_if<int64_t>(&value)) return static_cast<double>(*integer);
  if (const auto* real = std::get_if<double>(&value)) return *real;
  return std::nullopt;
}

bool same_value(const Value& a, const Value& b) {
  if (a.index() == b.index()) return a == b;
  const auto number = to_number(a);
  return number && number == to_number(b);
}

std::string identity(const Value& value) {
  if (const auto number = to_number(value)) return *number == 0 ? "#0" : "#" + to_text(value);
  return static_cast<char>('a' + value.index()) + to_text(value);
}

}  // namespace hfta::search
