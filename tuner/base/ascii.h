#pragma once

#include <algorithm>
#include <string>

// ASCII functions that, unlike those of <cctype>, ignore the locale.
namespace hfta::tuner {

[[nodiscard]] inline char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }
[[nodiscard]] inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

[[nodiscard]] inline std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), lower);
  return text;
}

}  // namespace hfta::tuner
