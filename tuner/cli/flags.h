#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "tuner/base/error.h"
#include "tuner/base/numbers.h"

namespace hfta::tuner {

// The value of a flag, which CLI11 must leave as text: it would read 010 as eight. Throws InputError. `other` is what
// else the flag takes, as in "auto or ".
[[nodiscard]] inline int64_t flag_number(const std::string& flag, const std::string& text, int64_t least,
                                         std::optional<int64_t> most = std::nullopt, const std::string& other = "") {
  const std::optional<int64_t> number = whole_number(text);
  if (number && *number >= least && *number <= most.value_or(*number)) return *number;
  throw InputError(flag + ": expected " + other + "a whole number from " + std::to_string(least) +
                   (most ? " to " + std::to_string(*most) : "") + ", not \"" + text + "\".");
}

}  // namespace hfta::tuner
