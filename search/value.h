#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <variant>

namespace hfta::search {

// A list or a mapping that is one value of a parameter, as compact JSON.
struct Composite {
  std::string json;
  auto operator<=>(const Composite&) const = default;
};

// One value of a parameter. std::monostate is YAML's null.
using Value = std::variant<std::monostate, bool, int64_t, double, std::string, Composite>;

// A configuration: the active parameters of one trial. Nested names are joined by dots.
using Params = std::map<std::string, Value>;

// The value as a person would write it: text without quotes, reals in the shortest form that reads back exactly.
[[nodiscard]] std::string to_text(const Value& value);

// Empty unless the value is an integer or a real.
[[nodiscard]] std::optional<double> to_number(const Value& value);

// Equality, except that 1 and 1.0 are the same.
[[nodiscard]] bool same_value(const Value& a, const Value& b);

// A key for sets of values: it tells 1 from "1", but not from 1.0.
[[nodiscard]] std::string identity(const Value& value);

}  // namespace hfta::search
