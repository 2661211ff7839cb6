#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {

// Turns a line number, from 1, into the text that messages start with.
using LinePlace = std::function<std::string(int)>;

// Reads one YAML document. Throws InputError for bad syntax, a repeated key, a second document, or what
// `check_yaml_limits` refuses.
[[nodiscard]] Node parse_yaml(std::string_view text, const LinePlace& place);

// Undoes what pasting from a web page or a chat does: code fences, and no-break spaces where YAML needs plain ones.
// Lines keep their numbers.
[[nodiscard]] std::string without_paste_marks(std::string_view text);

// Throws InputError if the YAML is nested too deeply, or would be too large with its aliases expanded. It builds no
// tree, so it takes little memory. Mistakes of syntax are left for the real reading to explain.
void check_yaml_limits(const std::string& text, const LinePlace& place);

// The parser makes empty documents without end out of a stray comma or bracket.
inline constexpr int kMostDocuments = 100;

}  // namespace hfta::tuner
