#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "tuner/sweep/yaml/node.h"

namespace hfta::tuner {

// Reads one YAML document. `place` turns a line number, from 1, into the text that messages start with.
// Throws InputError for bad syntax, a repeated key, a second document, or what yaml_limits.h refuses.
[[nodiscard]] Node parse_yaml(std::string_view text, const std::function<std::string(int)>& place);

// Undoes what pasting from a web page or a chat does: code fences, and no-break spaces where YAML needs plain ones.
// Lines keep their numbers.
[[nodiscard]] std::string without_paste_marks(std::string_view text);

}  // namespace hfta::tuner
