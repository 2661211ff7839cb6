#pragma once

#include <string>
#include <vector>

#include "tuner/sweep/yaml/node.h"

// Which keys a sweep file has, and where each belongs. The checks throw InputError with the likeliest meaning.
namespace hfta::tuner {

[[nodiscard]] std::vector<std::string> top_level_keys();

void check_top_level(const Node& root, Remarks& remarks);

// For `data`, `metric` and `checkpoints`.
void check_section(const Node& node, const std::string& section);

[[noreturn]] void refuse_unknown_parameter(const Node& node, const std::string& name);

// For a key in the wrong place: "Move it under `data`. " with its trailing space, or "" if no other place has it.
[[nodiscard]] std::string hint_to_move(const std::string& key);

// Applies one KEY=VALUE to a sweep file's tree. KEY is a path with dots, VALUE is YAML, and null removes the
// key. A path that starts with none of `top_keys` is taken to start with `parameters`. Throws InputError.
void apply_override(Node& root, const std::string& override, const std::vector<std::string>& top_keys);

}  // namespace hfta::tuner
