#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include "search/value.h"
#include "tuner/base/unicode.h"
#include "tuner/sweep/yaml/node.h"

// A key's own type decides how its text is read, not YAML's rules of spelling. `name` is the key, for messages.
// All of these throw InputError.
namespace hfta::tuner {

// The numbers that a key takes. All are finite.
struct Limits {
  double min = -std::numeric_limits<double>::infinity();
  double max = std::numeric_limits<double>::infinity();
  bool above_min = false;  // Whether min itself is left out.
  bool below_max = false;

  [[nodiscard]] bool contains(double x) const;
  [[nodiscard]] std::string describe() const;  // "at least 0 and below 1"
};

inline constexpr Limits kAtLeastZero = {.min = 0};
inline constexpr Limits kAtLeastOne = {.min = 1};
inline constexpr Limits kAboveZero = {.min = 0, .above_min = true};

[[nodiscard]] double read_real(const Node& node, std::string_view name, const Limits& limits = {});

// 010 is ten, and 1e3 and 32.0 are whole.
[[nodiscard]] int64_t read_integer(const Node& node, std::string_view name, const Limits& limits = {});

[[nodiscard]] bool read_flag(const Node& node, std::string_view name);

// Any scalar but an empty one.
[[nodiscard]] std::string read_name(const Node& node, std::string_view name);

// The index of one of `words`, in any letter case.
[[nodiscard]] size_t read_word(const Node& node, std::string_view name, const std::vector<std::string>& words);

// Seconds, from a number of them or from text like 90s, 30m, 1h30m or 2d.
[[nodiscard]] double read_duration(const Node& node, std::string_view name, const Limits& limits);

// For a key without a type: the value that Weights & Biases reads. That is YAML 1.1, in which `yes` is true and 010 is
// eight, except that 1e-3 is a number.
[[nodiscard]] search::Value read_untyped(const Node& node);

}  // namespace hfta::tuner
