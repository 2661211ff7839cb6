#pragma once

#include <string>
#include <string_view>

// Forms in which texts that people take for the same are equal. What is not UTF-8, or is longer than any name or
// category, is treated as ASCII.
namespace hfta::tuner {

// With each accent joined to its letter (Unicode's NFC). macOS, for one, keeps them apart.
[[nodiscard]] std::string composed(std::string_view text);

// That, and without letter case in any script.
[[nodiscard]] std::string caseless(std::string_view text);

}  // namespace hfta::tuner
