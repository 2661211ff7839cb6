#pragma once

#include <cmath>
#include <map>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <vector>

#include "search/value.h"
#include "tuner/base/text_table.h"

// For the files of tuner/report that write JSON. It has no NaN or infinity, so those become the strings "NaN",
// "Infinity" and "-Infinity". What is missing becomes null.
namespace hfta::tuner {

using Json = nlohmann::ordered_json;

// On one line. A sweep's name, or a failure's message, need not be valid UTF-8.
inline std::string dump(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

inline Json encode(std::monostate /*null*/) { return nullptr; }
inline Json encode(bool flag) { return flag; }
inline Json encode(int64_t number) { return number; }
inline Json encode(double number) { return std::isfinite(number) ? Json(number) : Json(exact_text(number)); }
inline Json encode(const std::string& text) { return text; }
inline Json encode(const search::Composite& composite) { return Json::parse(composite.json); }

inline Json encode(const search::Value& value) {
  return std::visit([](const auto& held) { return encode(held); }, value);
}

template <typename T>
Json encode(const std::optional<T>& value) {
  return value ? encode(*value) : Json();
}

template <typename T>
Json encode(const std::vector<T>& values) {
  Json array = Json::array();
  for (const T& value : values) array.push_back(encode(value));
  return array;
}

template <typename T>
Json encode(const std::map<std::string, T>& values) {
  Json object = Json::object();
  for (const auto& [name, value] : values) object[name] = encode(value);
  return object;
}

}  // namespace hfta::tuner
