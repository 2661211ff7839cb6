#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "search/value.h"

namespace hfta::tuner {

// Rows of cells, the first being the heading, in columns that line up. A column of numbers is aligned to the right.
[[nodiscard]] std::string text_table(const std::vector<std::vector<std::string>>& rows);

// The text as one line, with control characters escaped so that a terminal does not act on them.
[[nodiscard]] std::string printable(std::string_view text);
// The same, but line feeds and tabs stay.
[[nodiscard]] std::string printable_lines(std::string_view text);

// The shortest text that reads back as the same value. Reals may be NaN, Infinity or -Infinity.
[[nodiscard]] std::string exact_text(const search::Value& value);

// For people: a metric has four decimals, and a real parameter four digits.
[[nodiscard]] std::string metric_text(double value);
[[nodiscard]] std::string parameter_text(const search::Value& value);

}  // namespace hfta::tuner
