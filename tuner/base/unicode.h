#pragma once

#include <algorithm>
#include <string>
#include <string_view>

// Letter case and accents, for comparing names and categories.
namespace hfta::tuner {

// ASCII functions that, unlike those of <cctype>, ignore the locale.
[[nodiscard]] inline char lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }
[[nodiscard]] inline bool is_digit(char c) { return c >= '0' && c <= '9'; }

[[nodiscard]] inline std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), lower);
  return text;
}

// With each accent joined to its letter (Unicode's NFC). macOS, for one, keeps them apart. Text that is not UTF-8, or
// is over 1 KiB, is treated as ASCII.
[[nodiscard]] std::string composed(std::string_view text);

// The same, and case-folded.
[[nodiscard]] std::string caseless(std::string_view text);

}  // namespace hfta::tuner
