#pragma once

#include <string>
#include <string_view>

// Unicode normalisation, for comparing names and categories. Text that is not UTF-8, or is over 1 KiB, is treated as
// ASCII.
namespace hfta::tuner {

// With each accent joined to its letter (Unicode's NFC). macOS, for one, keeps them apart.
[[nodiscard]] std::string composed(std::string_view text);

// The same, and case-folded.
[[nodiscard]] std::string caseless(std::string_view text);

}  // namespace hfta::tuner
